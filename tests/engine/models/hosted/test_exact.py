"""Exact scores from servers that need a card, or that misbehave. See `test_real_servers` for those that run here."""

import ast
import os
import subprocess
import sys
import zipfile
from functools import cache
from pathlib import Path

import pytest
import torch
from peft import LoraConfig, get_peft_model

import sag_tui
from engine.config.options import build_settings
from envs.errors import BadInputError, RunError, RunHaltedError

from card_servers import Engine, as_sglang, as_vllm
from fake_server import answer
from helpers import reference_model, result_of, run_with

SHORT = {"task": "test/goto/3", "max_steps": 2, "gate": "always", "sft_every": 0}
KINDS = {
    "vllm": as_vllm,
    "an old vllm": lambda *given: as_vllm(*given, knows_token_ids=False),
    "echo": lambda *given: as_vllm(*given, owner="someone"),
    "sglang": as_sglang,
}


@pytest.fixture(scope="module")
def adapter(tiny, tmp_path_factory):
    torch.manual_seed(0)
    config = LoraConfig(r=2, target_modules=["q_proj", "v_proj"], init_lora_weights=False)
    get_peft_model(reference_model(tiny()), config).save_pretrained(folder := tmp_path_factory.mktemp("adapter"))
    return folder


@pytest.fixture(scope="module")
def engine(tiny, adapter):
    return Engine(tiny(), adapter)


def served(server, **flags):
    return SHORT | {"model": "api:base", "api_base": server.base, "api_retries": 0} | flags


def logprobs(episodes):
    steps = [step for episode in episodes for step in episode.steps]
    return [one.logprob for step in steps for one in [*step.scores, *(step.critique.scores if step.critique else ())]]


@pytest.mark.parametrize("kind", KINDS)
async def test_a_served_adapter_plays_as_it_does_here_with_its_base_as_critic(store, server, engine, adapter, kind):
    KINDS[kind](server, engine)
    # Plain `echo` gives a text and no ids, and a random model's text does not tokenise as it was written.
    silent = {"think": False, "gate": "never"} if kind == "echo" else {}
    ours, _ = await run_with(store, model=engine.folder, adapter=str(adapter), **SHORT | silent)
    theirs, agent = await run_with(store, **served(server, model="api:tuned", **silent))
    assert (agent.settings.scores, store.run(2).settings.scores, store.run(2).notices) == ("exact", "exact", [])
    assert logprobs(theirs) == pytest.approx(logprobs(ours), abs=1e-3)
    assert result_of(theirs) == result_of(ours)
    assert any(request.get("echo") for request in server.requests) == (kind in ("an old vllm", "echo"))


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["vllm", "sglang"])
async def test_the_actor_writes_the_queries_that_it_does_here(store, server, engine, kind):
    KINDS[kind](server, engine)
    shop = {"env": "webshop", "split": "starter", "task": "starter/0", "max_steps": 1, "gate": "never", "queries": 2}
    ours, _ = await run_with(store, **SHORT | shop | {"model": engine.folder})
    theirs, _ = await run_with(store, **served(server, **shop))
    assert theirs[0].steps[0].observation.actions == ours[0].steps[0].observation.actions


@pytest.mark.slow
@pytest.mark.parametrize("method", ["scored", "debate", "cer", "lac", "react"])
async def test_the_baselines_run(store, server, engine, method):
    as_sglang(server, engine)
    flags = {"method": method, "task": "test/goto/3", "max_steps": 1, "model": "api:base", "api_base": server.base}
    few = {"samples": 2} if method in ("debate", "cer", "lac") else {}
    (episode,), _ = await run_with(
        store, scores="exact", **flags, **few, **{"rollout_steps": 1} if method == "lac" else {}
    )
    assert (episode.ending, episode.steps[0].prompt.tokens[0]) == ("step_limit", 1)


def spoiled(server, change):
    complete = server.routes["/v1/completions"]

    def route(request):
        status, reply = complete(request)
        for choice in reply.get("choices", ()):
            change(request, choice)
        return status, reply

    server.routes["/v1/completions"] = route


def without_echo(request, choice):
    choice["logprobs"] = {name: values[-request["max_tokens"] :] for name, values in choice["logprobs"].items()}


def all_zero(request, choice):
    choice["logprobs"]["token_logprobs"] = [0.0] * len(choice["logprobs"]["tokens"])


def shifted(request, choice):
    if request.get("echo"):
        choice["logprobs"]["token_logprobs"].insert(1, -1.0)


def other_tokens(request, choice):
    choice["logprobs"]["tokens"] = ["other"] * len(choice["logprobs"]["tokens"])


FAULTS = {
    "ignores `echo`": without_echo,
    "the same score|scores everything 0": all_zero,
    "left the log-probabilities out": lambda request, choice: choice.pop("logprobs"),
    "other tokens": other_tokens,
    "one score when it writes it and another": shifted,
}


@pytest.mark.parametrize("said", FAULTS)
async def test_the_probe_sees_through_a_server_that_does_not_score(store, server, engine, said):
    KINDS["echo"](server, engine)
    spoiled(server, FAULTS[said])
    with pytest.raises(BadInputError, match=f"gives no exact scores: it .*({said})"):
        await run_with(store, **served(server, scores="exact"))
    assert store.runs() == []
    server.respond = lambda request: answer("A")
    await run_with(store, **served(server, gate="never", think=False, max_steps=1))
    assert store.run(1).settings.scores == "samples"
    assert "gives no exact scores" in store.run(1).notices[0]


@pytest.mark.parametrize("said", list(FAULTS)[:4])
def test_a_server_that_goes_wrong_in_a_run_stops_it_and_loses_nothing(store, server, engine, said):
    KINDS["echo"](server, engine)
    flags = served(server, gate="never", think=False, demos=0, max_steps=3)
    expected, sound = list(sag_tui.steps(sag_tui.evaluate(**flags)["run"])), server.routes["/v1/completions"]
    until = 2 * len(server.requests) - 1
    spoiled(server, lambda *given: FAULTS[said](*given) if len(server.requests) > until else None)
    with pytest.raises(RunHaltedError, match=said):
        sag_tui.evaluate(**flags)
    assert (store.run(2).status, len(store.episode(2, 0).steps)) == ("interrupted", 2)
    with pytest.raises(BadInputError, match="gives no exact scores"):
        sag_tui.evaluate(resume=2)
    server.routes["/v1/completions"] = sound
    assert sag_tui.evaluate(resume=2)["scores"] == "exact"
    assert [step["actions"] for step in sag_tui.steps(2)] == [step["actions"] for step in expected]


async def test_another_models_tokeniser_is_refused(store, server, engine, tiny):
    as_vllm(server, engine)
    with pytest.raises(BadInputError, match="another tokeniser"):
        await run_with(store, **served(server, scores="exact", tokenizer=tiny("mistral")))


async def test_a_name_that_the_server_lacks_is_refused(store, server, engine):
    as_sglang(server, engine)
    with pytest.raises(BadInputError, match="tuned"):
        await run_with(store, **served(server, model="api:tunde"))


async def test_a_server_that_is_down_is_not_taken_for_a_poor_one(store, server, engine):
    as_vllm(server, engine)
    server.script = [(503, {"error": "loading"})]
    with pytest.raises(RunError, match=r"Cannot reach the hosted actor.*loading"):
        await run_with(store, **served(server))


async def test_every_request_is_paid_for_and_tokens_are_counted_as_here(store, server, engine):
    as_vllm(server, engine)
    (episode,), _ = await run_with(store, **served(server, input_price=1e6, output_price=0))
    sent = sum(len(prompt) for request in server.requests for prompt in request["prompt"])
    assert sag_tui.runs()[0]["cost"] == pytest.approx(sent)
    assert sum(step.tokens for step in episode.steps) < sent / 3


@pytest.mark.slow
def test_torch_is_not_imported(server, engine):
    as_vllm(server, engine)
    run = f"sag_tui.evaluate(**{served(server, demos=0, thought_tokens=2, rationale_tokens=2)})"
    program = f"import sys, sag_tui; assert {run}['scores'] == 'exact'; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ({"model": "api:m", "sft_every": 5}, "Online SFT needs local weights"),
        ({"model": "api:m", "adapter": "starter"}, "give its name there as --model"),
        ({"model": "api:m", "method": "cer", "scores": "labels"}, "needs exact scores"),
        ({"scores": "labels"}, "A local model's scores are exact"),
        ({"critic": "api:c", "critic_api_base": "http://localhost:1/v1"}, "With one, give --api-base"),
        ({"model": "api:m", "critic": "api:c", "input_price": 1, "output_price": 1}, "--critic-input-price"),
    ],
)
def test_what_a_server_cannot_do_is_refused(flags, said):
    with pytest.raises(BadInputError, match=said):
        build_settings(flags)


@cache
def fields_of(package, file, name):
    """Those of a class in the package's own source."""
    folder = os.environ.get("SAG_SERVER_WHEELS") or pytest.skip("$SAG_SERVER_WHEELS has no vLLM and SGLang wheels")
    with zipfile.ZipFile(max(Path(folder).glob(f"{package}-*.whl"))) as wheel:
        source = ast.parse(wheel.read(f"{package}/{file}"))
    (found,) = (node for node in source.body if isinstance(node, ast.ClassDef) and node.name == name)
    return {node.target.id for node in found.body if isinstance(node, ast.AnnAssign)}


@pytest.mark.parametrize("kind", ["vllm", "an old vllm", "sglang"])
async def test_every_field_that_is_sent_is_one_of_the_servers_own(store, server, engine, kind):
    if kind == "sglang":
        known = fields_of("sglang", "srt/managers/io_struct.py", "GenerateReqInput")
    else:
        known = fields_of("vllm", "entrypoints/openai/completion/protocol.py", "CompletionRequest")
    KINDS[kind](server, engine)
    await run_with(store, **served(server, model="api:tuned"))
    assert {field for request in server.requests for field in request} <= known
    if sampling := {field for request in server.requests for field in request.get("sampling_params", ())}:
        assert sampling <= fields_of("sglang", "srt/sampling/sampling_params.py", "SamplingParams")
