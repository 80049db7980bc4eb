"""SGLang's `/generate`, which scores the ends of many prompts at once and reads their start from its cache."""

import json
from collections.abc import Sequence
from typing import Any

from engine.core.cost import Bill
from engine.core.records import Usage
from engine.models.drafts import Tokens
from engine.models.hosted.exact.route import Enough, Route, Scores, Writing, Written, WrongAnswerError, logprob

_NOTHING = {"max_new_tokens": 0, "temperature": 0}


class SglangRoute(Route):
    async def write(self, usage: Usage, context: Tokens, writing: Writing) -> Written:
        def read(reply: Any) -> tuple[Written, Bill]:
            entries, tops = reply["meta_info"]["output_token_logprobs"], reply["meta_info"].get("output_top_logprobs")
            likeliest = [int(entry[1]) for entry in tops[0]] if tops and tops[0] else []
            tokens, logprobs = [int(entry[1]) for entry in entries], [logprob(entry[0]) for entry in entries]
            return Written(str(reply["text"]), tokens, logprobs, likeliest), _bill(reply)

        sampling: dict[str, Any] = {"max_new_tokens": writing.limit, "stop": list(writing.stops)}
        sampling |= {"temperature": writing.temperature, "top_p": writing.top_p, "sampling_seed": writing.seed}
        sampling |= {"json_schema": json.dumps(writing.schema)} if writing.schema else {}
        body = self._body(context, sampling) | {"return_logprob": True, "top_logprobs_num": writing.alternatives}
        return await self._post(usage, "/generate", body, Bill(len(context), writing.limit), read)

    async def score(
        self, usage: Usage, context: Tokens, continuations: Sequence[Tokens], enough: Enough | None
    ) -> Scores:
        def read(replies: Any) -> tuple[Scores, Bill]:
            # The first entry is the context's last token, and has no log-probability.
            rows = [reply["meta_info"]["input_token_logprobs"][1:] for reply in replies]
            if [tuple(entry[1] for entry in row) for row in rows] != list(continuations):
                raise WrongAnswerError("returned other token ids than it was sent")
            return Scores([[logprob(entry[0]) for entry in row] for row in rows]), sum(map(_bill, replies), Bill())

        # Prompts that arrive together would each compute the context, so it goes first.
        warming = self._body(context, _NOTHING)
        await self._post(usage, "/generate", warming, Bill(len(context)), lambda reply: (None, _bill(reply)))
        prompts = [context + one for one in continuations]
        body = self._body(prompts, _NOTHING) | {"return_logprob": True, "logprob_start_len": len(context) - 1}
        return await self._post(usage, "/generate", body, Bill(sum(map(len, prompts))), read)

    def _body(self, prompts: Tokens | list[Tokens], sampling: dict[str, Any]) -> dict[str, Any]:
        adapter = {"lora_path": self.adapter} if self.adapter else {}
        return {"input_ids": prompts, "sampling_params": sampling, **adapter}


def _bill(reply: Any) -> Bill:
    facts = reply["meta_info"]
    return Bill(int(facts["prompt_tokens"]), int(facts.get("completion_tokens", 0)), int(facts.get("cached_tokens", 0)))
