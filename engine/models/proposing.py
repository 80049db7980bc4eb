"""A distribution over tool calls, from a model that scores text.

The tools' names are scored exactly. Arguments are written for the likeliest, and those that are in doubt are varied.
A tool's probability is then shared among its calls, so that a long argument takes none of it away.
"""

import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any

from pydantic_core import from_json

from engine.core.actions import verb_of
from engine.core.gate import softmax
from engine.core.prompt import Fragment, Prompt, shared_length
from engine.core.records import ScoredAction
from engine.models.calls import Call
from engine.models.grammar import is_looping
from envs.tool_calls import REPLY, Tool, call_action, first_json, is_prose, parse_call, same_choice, valid_call

# A tool or a token with less than this share beside the likeliest is not followed up.
_WORTH_A_LOOK = 0.01
_VALUE_TOKENS, _MOST_OPTIONS = 16, 8


@dataclass
class Proposer:
    call: Call
    prompt: Prompt
    tools: Sequence[Tool]

    async def propose(self, listed: Sequence[str], count: int) -> list[ScoredAction]:
        """At most `count` calls, beside the `listed` actions."""
        wanted = count - (count > 1)
        of_tool = await self._names(wanted, [call[0] for call in map(parse_call, listed) if call])
        ranked = sorted((one for one in self.tools if one["name"] in of_tool), key=lambda one: -of_tool[one["name"]])
        least = of_tool[ranked[0]["name"]] + math.log(_WORTH_A_LOOK)
        chosen = [tool for tool in ranked[:wanted] if of_tool[tool["name"]] >= least]
        # Any other wording of a listed reply would be the same choice.
        has_reply = any(verb_of(action) == REPLY for action in listed)
        written = await self._written([tool for tool in chosen if not (has_reply and tool["name"] == REPLY)])
        # A call that came out invalid stays, or the doubt between its tool and the others would vanish with it.
        calls = [same_choice(call, listed) for call in written]
        scored = await self.call.score(self.prompt, list(dict.fromkeys([*calls, *listed])))
        variants = await self._variants(scored[0]) if calls and count > 1 and valid_call(calls[0], self.tools) else []
        new = [action for action in dict.fromkeys(variants) if same_choice(action, listed) not in listed]
        weighed = _weighed([*scored, *(await self.call.score(self.prompt, new) if new else [])], of_tool)
        kept = sorted((one for one in weighed if one.text not in listed), key=lambda one: -one.score)[:count]
        kept += [one for one in weighed if one.text in listed]
        probs = softmax([one.score for one in kept])
        return [replace(one, prob=prob) for one, prob in zip(kept, probs, strict=True)]

    async def _names(self, count: int, also: Sequence[str]) -> dict[str, float]:
        """The log-probabilities of the `count` likeliest names, of those in `also`, and perhaps of some more.

        The start that tells a name from the others bounds it, so most names are never scored to their end.
        """
        chat, form = self.call.chat, self.call.chat.tool_format
        # A name is known to have ended once its next two characters have come.
        whole = {
            one["name"]: chat.encode(f" {form.before}{chat.quote(one['name'])}{form.between[:2]}").tokens
            for one in self.tools
        }
        starts = [
            own[: 1 + max((shared_length(own, other) for other in whole.values() if other is not own), default=0)]
            for own in whole.values()
        ]
        bounds, exact = dict(zip(whole, await self._totals(starts), strict=True)), dict[str, float]()
        while True:
            ahead = sorted(whole, key=lambda name: -exact.get(name, bounds[name]))[:count]
            if not (missing := [name for name in whole if name not in exact and name in (*ahead, *also)]):
                return exact
            exact |= zip(missing, await self._totals([whole[name] for name in missing]), strict=True)

    async def _totals(self, continuations: Sequence[Sequence[int]]) -> list[float]:
        return list(map(sum, await self.call.logprobs(self.prompt, continuations)))

    async def _written(self, tools: Sequence[Tool]) -> list[str]:
        chat = self.call.chat
        starts = [chat.encode(" " + chat.tool_format.start(chat.quote(tool["name"]))) for tool in tools]
        texts = await self.call.write_arguments(self.prompt, starts, [tool["parameters"] for tool in tools])
        return [
            call_action(tool["name"], _arguments(chat.unquote(text))) for tool, text in zip(tools, texts, strict=True)
        ]

    async def _variants(self, greedy: ScoredAction) -> list[str]:
        """Calls that differ from it in one argument.

        Every enum that is in doubt takes each of its other values. The least sure of the other arguments takes the
        value that the second likeliest token leads to.
        """
        name, arguments = parse_call(greedy.text) or ("", {})
        schema = next(tool["parameters"] for tool in self.tools if tool["name"] == name)
        changes: list[tuple[str, Any]] = []
        unlisted = []
        for key, start, weakest in self._weakest_tokens(greedy):
            if greedy.token_logprobs[weakest] > math.log(1 - _WORTH_A_LOOK):
                continue
            if options := _options(schema["properties"].get(key), schema):
                changes += [(key, option) for option in options[:_MOST_OPTIONS]]
            elif name != REPLY and not is_prose(arguments[key]):
                unlisted.append((key, start, weakest))
        if unlisted:
            key, start, weakest = min(unlisted, key=lambda one: greedy.token_logprobs[one[2]])
            changes += [(key, value) for value in await self._other_value(greedy, arguments[key], start, weakest)]
        calls = (valid_call(call_action(name, arguments | {key: value}), self.tools) for key, value in changes)
        return [call for call in calls if call and same_choice(call, [greedy.text]) != greedy.text]

    def _weakest_tokens(self, call: ScoredAction) -> Iterator[tuple[str, int, int]]:
        """Each argument's name, where its value starts in the call's text, and which of its tokens is least likely."""
        (_, arguments), text = parse_call(call.text) or ("", {}), "".join(call.token_texts)
        ends, place = list(accumulate(map(len, call.token_texts))), text.find(self.call.chat.tool_format.between)
        for key, value in arguments.items():
            label, spelled = (json.dumps(one, ensure_ascii=False, sort_keys=True) for one in (key, value))
            # A token that holds part of a character, or a quoted control token, hides where a value is.
            if (found := text.find(f"{label}: {spelled}", place)) >= 0:
                start = found + len(label) + 2
                place = start + len(spelled)
                own = [at for at, end in enumerate(ends) if start < end and end - len(call.token_texts[at]) < place]
                yield key, start, min(own, key=call.token_logprobs.__getitem__)

    async def _other_value(self, call: ScoredAction, value: Any, start: int, at: int) -> list[Any]:
        """What the argument becomes if its token `at` is the likeliest other one. Nothing, if that gives no JSON."""
        prompt = self.prompt.then(Fragment("", call.token_ids[:at]))
        others = [token for token in await self.call.first_tokens(prompt, 2) if token != call.token_ids[at]][:1]
        stops = ["}", "\n"] if isinstance(value, list | dict) else ["}", "\n", ","]
        texts = [
            self.call.chat.decode(one.tokens) + one.rest
            for one in await self.call.go_on_from(prompt, others, _VALUE_TOKENS, stops)
        ]
        wrapped = (first_json('{"value": ' + ("".join(call.token_texts[:at]) + text)[start:] + "}") for text in texts)
        return [one["value"] for one in wrapped if one]


def _weighed(actions: Sequence[ScoredAction], of_tool: dict[str, float]) -> list[ScoredAction]:
    """A call's score is its tool's, plus its share among that tool's calls, each scored whole and with no mask."""
    by_tool: dict[str, list[ScoredAction]] = {}
    weighed = []
    for action in actions:
        if (call := parse_call(action.text)) and call[0] in of_tool:
            by_tool.setdefault(call[0], []).append(action)
        else:
            weighed.append(action)
    for name, own in by_tool.items():
        best = max(one.logprob for one in own)
        total = best + math.log(sum(math.exp(one.logprob - best) for one in own))
        weighed += [replace(one, score=of_tool[name] + one.logprob - total) for one in own]
    return weighed


def _arguments(text: str) -> Any:
    """Arguments that the limit cut off stay text, so that the call is never made. Only an endless loop is closed."""
    if (whole := first_json(text)) is not None:
        return whole
    try:
        return from_json(text, allow_inf_nan=False, allow_partial="trailing-strings") if is_looping(text) else text
    except ValueError:
        return text


def _options(part: Any, schema: dict[str, Any]) -> list[Any]:
    """The values that an argument's schema lists, if it does."""
    match part:
        case {"enum": list(values)}:
            return values
        case {"type": "boolean"}:
            return [True, False]
        case {"$ref": str(reference)} if reference.startswith("#/$defs/"):
            target = schema.get("$defs", {}).get(reference.removeprefix("#/$defs/"), {})
            return list(target.get("enum", [])) if isinstance(target, dict) else []
        case {"anyOf": list(parts)}:
            return [option for one in parts for option in _options(one, schema)]
    return []
