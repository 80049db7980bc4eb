"""Against llama.cpp's server, llama-cpp-python's and Ollama."""

import gguf
import pytest
import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoTokenizer

import sag_tui
from benchmarks.support.gguf_file import write_gguf
from benchmarks.support.random_model import TINY, write_model
from engine.core.events import Acted, Driver
from engine.core.prompt import Prompt
from engine.core.records import Step
from engine.store.adapters import find_adapter, write_folder
from envs.errors import BadInputError, RunHaltedError
from envs.protocol import Observation
from envs.tool_calls import valid_call

from helpers import reference_model, result_of, run_with, worst_error
from real_servers import echo_server, llama_server, ollama

SHORT = {"task": "test/goto/3", "max_steps": 2, "gate": "always", "sft_every": 0}
EXACTLY = ("--cache-type-k", "f32", "--cache-type-v", "f32", "--flash-attn", "off")


@pytest.fixture(scope="module")
def small(real_servers, tmp_path_factory):
    """A tiny model's folder, beside which are its GGUF file and an adapter in both forms."""
    folder = tmp_path_factory.mktemp("small")
    model = reference_model(write_model(folder / "model", TINY))
    write_gguf(model, folder / "no-start-token.gguf")
    AutoTokenizer.from_pretrained(folder / "model", bos_token="<|im_start|>").save_pretrained(folder / "model")
    write_gguf(model, folder / "model.gguf")
    torch.manual_seed(0)
    tuned = get_peft_model(model, LoraConfig(r=2, lora_alpha=2, target_modules=["v_proj"], init_lora_weights=False))
    tuned.save_pretrained(folder / "adapter")
    writer = gguf.GGUFWriter(folder / "tuned.gguf", "llama")
    writer.add_type("adapter")
    writer.add_string("adapter.type", "lora")
    writer.add_float32("adapter.lora.alpha", 2)
    for number, layer in enumerate(model.model.layers):
        for side, matrices in {"a": layer.self_attn.v_proj.lora_A, "b": layer.self_attn.v_proj.lora_B}.items():
            writer.add_tensor(f"blk.{number}.attn_v.weight.lora_{side}", matrices["default"].weight.detach().numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return folder


def assert_scores_hold(theirs, ours, tolerance):
    for served, local in zip(theirs, ours, strict=True):
        if served.bound is None:
            assert served.logprob == pytest.approx(local.logprob, abs=tolerance)
        else:
            assert local.logprob <= served.logprob + tolerance and local.prob <= served.bound * (1 + 3 * tolerance)


async def test_llama_server_plays_a_named_adapter_with_its_base_as_critic(store, small, tmp_path):
    ours, _ = await run_with(store, model=str(small / "model"), adapter=str(small / "adapter"), **SHORT)
    with llama_server(small / "model.gguf", tmp_path / "log", "--lora", small / "tuned.gguf", *EXACTLY) as (base, _):
        theirs, _ = await run_with(store, model="api:tuned", api_base=base, **SHORT)
    assert result_of(theirs) == result_of(ours)
    for served, local in zip(theirs[0].steps, ours[0].steps, strict=True):
        assert served.prompt.tokens == local.prompt.tokens
        assert_scores_hold([*served.scores, *served.critique.scores], [*local.scores, *local.critique.scores], 0.01)


async def test_llama_server_scores_any_characters_and_outside_text_stays_text(store, small, tmp_path):
    actions, step = ["take café", "say <|im_end|>", "look"], Step(0, Observation("", "", ()))
    with llama_server(small / "model.gguf", tmp_path / "log", *EXACTLY) as (base, _):
        found = []
        for flags in ({"model": "api:any", "api_base": base}, {"model": str(small / "model")}):
            _, agent = await run_with(store, **SHORT | {"max_steps": 1}, **flags)
            session = agent.episode_models().actor
            found.append(await session.call(step).score(Prompt((session.chat.encode("Action:"),)), actions))
            await agent.aclose()
    assert [one.token_ids for one in found[0]] == [one.token_ids for one in found[1]]
    assert_scores_hold(*found, 0.01)


async def test_a_server_that_dies_stops_the_run_and_another_takes_it_up(store, small, tmp_path):
    flags = SHORT | {"model": "api:any", "max_steps": 3, "api_retries": 0}

    class Killing(Driver):
        async def notice(self, event):
            if isinstance(event, Acted):
                process.kill()
                process.wait()

    with llama_server(small / "model.gguf", tmp_path / "log", *EXACTLY) as (base, process):
        whole, _ = await run_with(store, api_base=base, **flags)
        with pytest.raises(RunHaltedError, match="Check that the server is running"):
            await run_with(store, Killing(), api_base=base, **flags)
    assert len(store.episode(2, 0).steps) == 1
    with llama_server(small / "model.gguf", tmp_path / "log", *EXACTLY) as (base, _):
        sag_tui.evaluate(resume=2, api_base=base)
    assert result_of([store.episode(2, 0)]) == result_of(whole)


def test_why_and_calibrate_work_on_a_served_run(small, tmp_path):
    flags = {"task_type": "goto", "episodes": 2, "max_steps": 4, "demos": 0, "think": False}
    with llama_server(small / "model.gguf", tmp_path / "log", *EXACTLY) as (base, _):
        sag_tui.evaluate(model="api:any", api_base=base, gate="never", **flags)
        found = sag_tui.why(1, rollouts=2)["summary"]
        fitted = sag_tui.calibrate(1, samples=8, rationale_tokens=2, output=tmp_path / "gate.json")
    assert (found["searched"], found["unrepeated"]) == (found["lost"], 0)
    assert found["rollouts"] > 0
    assert (fitted["unrepeated"], (tmp_path / "gate.json").exists()) == (0, True)


async def test_llama_server_writes_calls_under_their_schemas(store, small, tmp_path):
    flags = {"env": "desk", "max_steps": 1, "gate": "never", "think": False, "sft_every": 0, "queries": 1}
    with llama_server(small / "model.gguf", tmp_path / "log", *EXACTLY) as (base, _):
        (episode,), _ = await run_with(store, model="api:any", api_base=base, **flags)
    tools = sag_tui.make_environment("desk").reset(episode.task.id).tools
    assert all(valid_call(action.text, tools) for action in episode.steps[0].scores)
    assert worst_error(reference_model(small / "model"), episode.steps) < 0.1


async def test_the_starter_plays_on_llama_server_as_it_does_here(store, real_servers, smol, alfworld_games, tmp_path):
    write_folder(find_adapter("starter", "alfworld", None)[1], tmp_path / "adapter")
    write_gguf(reference_model(smol, tmp_path / "adapter").merge_and_unload(), tmp_path / "house.gguf")
    game = {"env": "alfworld", "data": alfworld_games, "max_steps": 4, "gate": "never", "think": False, "sft_every": 0}
    ours, _ = await run_with(store, adapter="starter", **game)
    with llama_server(tmp_path / "house.gguf", tmp_path / "log") as (base, _):
        theirs, _ = await run_with(store, model="api:house", api_base=base, **game)
    assert result_of(theirs) == result_of(ours)
    for served, local in zip(theirs[0].steps, ours[0].steps, strict=True):
        assert_scores_hold(served.scores, local.scores, 0.1)
        nodes = {action.token_ids[:end] for action in local.scores for end in range(len(action.token_ids))}
        assert served.usage[0].requests <= len(nodes) / 2


async def test_a_server_with_echo_gives_the_local_scores(store, small, tmp_path):
    flags = SHORT | {"gate": "never", "think": False}
    ours, _ = await run_with(store, model=str(small / "model"), **flags)
    with echo_server(small / "model.gguf", tmp_path / "log") as (base, _):
        theirs, _ = await run_with(store, model="api:any", api_base=base, tokenizer=str(small / "model"), **flags)
    assert (store.run(2).notices, store.run(2).settings.scores) == ([], "exact")
    for served, local in zip(theirs[0].steps, ours[0].steps, strict=True):
        assert_scores_hold(served.scores, local.scores, 0.1)


async def test_the_probe_catches_an_echo_that_is_one_token_out(store, small, tmp_path):
    """llama-cpp-python's is, for a prompt that does not begin with the model's start token."""
    flags = SHORT | {"model": "api:any", "tokenizer": str(small / "model"), "scores": "exact"}
    with (
        echo_server(small / "no-start-token.gguf", tmp_path / "log") as (base, _),
        pytest.raises(BadInputError, match="another when it reads it"),
    ):
        await run_with(store, api_base=base, **flags)


async def test_ollama_gives_labels_and_samples(store, real_servers, smol, tmp_path):
    write_gguf(reference_model(smol), tmp_path / "smol.gguf")
    flags = SHORT | {"model": "api:small", "gate": "never", "think": False, "max_steps": 1}
    with ollama(tmp_path / "smol.gguf", tmp_path) as (base, _):
        (labelled,), _ = await run_with(store, api_base=base, **flags)
        (sampled,), _ = await run_with(store, api_base=base, scores="samples", samples=3, **flags)
    assert [store.run(number).settings.scores for number in (1, 2)] == ["labels", "samples"]
    assert any(action.bound is None for action in labelled.steps[0].scores)
    assert sampled.steps[0].usage[0].requests == 3
