"""Stand-ins for vLLM and SGLang, which need a card. A real model answers, in the forms that their sources give."""

import torch
from transformers import AutoTokenizer

from helpers import reference_model


class Engine:
    def __init__(self, folder, adapter=None):
        self.folder, self.tokenizer = folder, AutoTokenizer.from_pretrained(folder)
        self.models = {"base": reference_model(folder)} | (
            {"tuned": reference_model(folder, adapter)} if adapter else {}
        )

    def cards(self, owner):
        cards = [{"id": "base", "owned_by": owner, "root": self.folder, "parent": None, "max_model_len": 4096}]
        cards += [{"id": "tuned", "owned_by": owner, "root": "/nowhere", "parent": "base"}] * ("tuned" in self.models)
        return {"object": "list", "data": cards}

    @torch.no_grad()
    def rows(self, name, tokens):
        return self.models[name](input_ids=torch.tensor([tokens])).logits[0].log_softmax(-1)

    def write(self, name, prompt, limit, stops):
        """Each greedy token with its distribution, up to and with the one that stops it."""
        written = []
        while len(written) < limit and not any(stop in self.text(written) for stop in stops):
            row = self.rows(name, [*prompt, *(token for token, _ in written)])[-1]
            written.append((int(row.argmax()), row))
        return written

    def text(self, written):
        return self.tokenizer.decode([token for token, _ in written], skip_special_tokens=True)


def as_vllm(server, engine, *, knows_token_ids=True, owner="vllm"):
    def spelled(token, request):
        return f"token_id:{token}" if request.get("return_tokens_as_token_ids") else engine.tokenizer.decode([token])

    def choice(request, index, prompt):
        written = engine.write(request["model"], prompt, request["max_tokens"], request.get("stop", []))
        echoed = (
            list(zip(prompt[1:], engine.rows(request["model"], prompt), strict=False)) if request.get("echo") else []
        )
        wanted = request.get("logprob_token_ids") if knows_token_ids else None
        assert len(wanted or ()) <= 128 and request["logprobs"] <= 20
        tops = [
            {
                spelled(one, request): float(row[one])
                for one in [token, *(wanted or row.topk(request["logprobs"]).indices.tolist())]
            }
            for token, row in echoed + written
        ]
        first = bool(echoed)
        logprobs = {
            "tokens": [spelled(token, request) for token in [*prompt[:first], *(one for one, _ in echoed + written)]],
            "token_logprobs": [None] * first + [float(row[token]) for token, row in echoed + written],
            "top_logprobs": [None] * first + tops,
        }
        return {"index": index, "text": engine.text(written), "logprobs": logprobs, "count": len(written)}

    def complete(request):
        if isinstance(request["prompt"], str):
            return 400, {"error": "This stand-in takes only token ids."}
        choices = [choice(request, *one) for one in enumerate(request["prompt"])]
        usage = {
            "prompt_tokens": sum(map(len, request["prompt"])),
            "completion_tokens": sum(one.pop("count") for one in choices),
        }
        return 200, {"choices": choices, "usage": usage}

    server.pages["/v1/models"], server.routes["/v1/completions"] = engine.cards(owner), complete


def as_sglang(server, engine):
    def answer(request, prompt):
        name, sampling = request.get("lora_path", "base"), request["sampling_params"]
        written = engine.write(name, prompt, sampling["max_new_tokens"], sampling.get("stop", []))
        facts = {"prompt_tokens": len(prompt), "completion_tokens": len(written), "cached_tokens": 0}
        if request.get("return_logprob"):
            start, rows = request.get("logprob_start_len", len(prompt) - 1), engine.rows(name, prompt)
            later = [[float(rows[at - 1, prompt[at]]), prompt[at], None] for at in range(start + 1, len(prompt))]
            facts["input_token_logprobs"] = [[None, prompt[start], None], *later]
            facts["output_token_logprobs"] = [[float(row[token]), token, None] for token, row in written]
            if count := request.get("top_logprobs_num"):
                tops = (row.topk(count) for _, row in written)
                facts["output_top_logprobs"] = [
                    [[float(a), int(b), None] for a, b in zip(*top, strict=True)] for top in tops
                ]
        return {"text": engine.text(written), "meta_info": facts}

    def generate(request):
        given = request["input_ids"]
        return 200, [answer(request, one) for one in given] if isinstance(given[0], list) else answer(request, given)

    server.pages |= {"/v1/models": engine.cards("sglang"), "/model_info": {"tokenizer_path": engine.folder}}
    server.routes["/generate"] = generate
