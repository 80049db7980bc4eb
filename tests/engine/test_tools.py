"""An agent that calls tools: its distribution, its critic, and what may be replayed."""

import json
import math
from dataclasses import replace
from pathlib import Path

import pytest
from atif import Trajectory

import sag_tui
from engine.agent.agent import Agent, load_agent
from engine.config.options import build_settings
from engine.core.events import Acted, Driver
from engine.core.records import probabilities
from engine.counterfactuals.why import Search
from engine.models.chat import ChatFormat
from engine.models.requests import Prediction
from engine.models.scheduled import ScheduledCall
from engine.run.opening import open_tasks
from engine.run.runner import Runner
from engine.store import Store
from envs.errors import BadInputError, RunHaltedError
from envs.tool_calls import call_action, checked_call, parse_call

from commands import objects, sag
from fake_server import answer, serving
from helpers import reference_model, result_of, run_with, worst_error
from inspecting import inspecting, live
from scripted import GUESS, ScriptedModel, run_scripted
from tiny_models import CHATML, build_tokenizer

REFUNDS = str(Path(__file__).parents[2] / "examples/refunds.py")
SMALL = """
from typing import Literal
from sag_tui import ToolWorld

def pay(order: Literal[17, 18], fast: bool):
    with open(__file__ + ".log", "a") as log:
        print(order, file=log)
    return "paid"

def wait(minutes: Literal[1, 2]): return "later"

class Small(ToolWorld):
    tools, goals, replayable = (pay, wait), {"a": "Pay 18."}, REPLAYABLE
    def won(self, task_id, calls): return ("pay", {"fast": True, "order": 18}) in calls
"""
PAY, REPLY = call_action("pay", {"fast": True, "order": 18}), call_action("reply", {"text": "Done."})
HERMES = (
    "{% for m in messages %}<|im_start|>{{ 'user' if m.role == 'tool' else m.role }}\n"
    "{% if m.role == 'tool' %}<tool_response>{{ m.content }}</tool_response>{% else %}{{ m.content }}{% endif %}"
    "{% if loop.first and tools %}<tools>{{ tools | tojson }}</tools>{% endif %}"
    "{% for call in m.tool_calls or [] %}<tool_call>{{ '\\n' }}"
    '{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}'
    "{{ '\\n' }}</tool_call>{% endfor %}<|im_end|>{{ '\\n' }}{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant{{ '\\n' }}{% endif %}"
)


@pytest.fixture
def small(tmp_path):
    def write(replayable=True):
        (path := tmp_path / "small.py").write_text(SMALL.replace("REPLAYABLE", str(replayable)))
        return str(path)

    return write


def notes(step):
    return {note.kind: note for note in step.deliberation}


def calling(name, **arguments):
    return answer(None, tool_calls=[{"id": "1", "function": {"name": name, "arguments": json.dumps(arguments)}}])


@pytest.mark.parametrize("family", ["qwen2", "mistral"])
async def test_a_random_model_makes_only_valid_calls_each_scored_with_no_mask(store, tiny, family):
    flags = {"env": "desk", "model": tiny(family), "max_steps": 2, "gate": "always", "sft_every": 0, "think": False}
    (episode,), _ = await run_with(store, **flags)
    tools = sag_tui.make_environment("desk").reset("test/refund/17").tools
    for step in episode.steps:
        for action in [*step.scores, *step.critique.scores]:
            assert checked_call(action.text, tools) == action.text
        assert 1 <= len(step.scores) <= 4 and sum(action.prob for action in step.scores) == pytest.approx(1)
        covered = sum(math.exp(action.logprob) for action in step.scores)
        assert notes(step)["coverage"].values == {"probability": pytest.approx(covered)}
    assert worst_error(reference_model(tiny(family)), episode.steps) < 1e-3


@pytest.mark.slow
async def test_calls_do_not_depend_on_the_batch(store, tiny):
    flags = {"env": "desk", "model": tiny(), "episodes": 3, "max_steps": 1, "gate": "never", "sft_every": 0}
    (alone, _), (together, _) = await run_with(store, batch=1, **flags), await run_with(store, batch=3, **flags)
    assert result_of(alone) == result_of(together)


async def test_drafts_save_passes_and_change_no_call(store, tiny):
    flags = {"env": "desk", "model": tiny(), "episodes": 2, "max_steps": 1, "gate": "never", "think": False}
    runs = [(await run_with(store, speculate=wanted, sft_every=0, **flags))[0] for wanted in (True, False)]
    drafted, plain = ([step for episode in run for step in episode.steps] for run in runs)
    assert [step.observation.actions for step in drafted] == [step.observation.actions for step in plain]
    passes = [sum(call.generation_passes for step in steps for call in step.usage) for steps in (drafted, plain)]
    assert passes[0] < passes[1]


class Believing(ScriptedModel):
    """A model whose whole belief is a table of calls, character by character."""

    def __init__(self, table):
        super().__init__(None)
        self.texts = {f" {call}{self.chat.end_of_turn}": chance for call, chance in table.items()}
        self.vocabulary = [self.chat.token_text(token) for token in range(len(self.chat.tokenizer))]

    def _mass(self, text):
        return sum(chance for whole, chance in self.texts.items() if whole.startswith(text)) + 1e-9 ** (
            1 + len(text) / 99
        )

    def _predict(self, tokens, branch):

        def logprobs(text, more):
            rows = []
            for piece in map(self.chat.token_text, more):
                rows.append(math.log(self._mass(text + piece) / self._mass(text)))
                text += piece
            return rows

        so_far = self.chat.decode(tokens).rpartition("Action:")[2]
        allowed = [
            at for at in range(len(self.vocabulary)) if not branch.allowed or branch.allowed[at // 8] >> at % 8 & 1
        ]
        ranked = sorted(allowed, key=lambda at: (-self._mass(so_far + self.vocabulary[at]), len(self.vocabulary[at])))
        ranked = [at for at in ranked if self.vocabulary[at]]
        rows = [logprobs(so_far, one) for one in branch.continuations]
        return Prediction(ranked[0], logprobs(so_far, ranked[:1])[0], ranked[: branch.alternatives], rows)


def refund(order, reason="damaged"):
    return call_action("refund", {"order": order, "reason": reason})


def escalate(summary):
    return call_action("escalate", {"summary": summary})


@pytest.mark.parametrize(
    ("belief", "expected", "doubtful"),
    [
        ({refund(18): 1.0}, None, None),
        ({refund(18): 0.6, call_action("cancel", {"order": 18}): 0.4}, None, None),
        ({refund(18): 0.55, refund(17): 0.45}, None, "order"),
        ({refund(18): 0.7, refund(18, "late"): 0.3}, None, "reason"),
        (
            {
                escalate(f"{word} lamp came in pieces"): 0.2 + 0.01 * n
                for n, word in enumerate(["a", "my", "the", "one"])
            }
            | {refund(18): 0.14},
            {escalate("one lamp came in pieces"): 0.86, refund(18): 0.14},
            None,
        ),
    ],
    ids=["sure", "tool", "number", "enum", "wordings"],
)
async def test_the_distribution_is_the_models_belief_with_wordings_as_one(store, belief, expected, doubtful):
    (episode,) = await run_scripted(
        store, Believing(belief), env=REFUNDS, think=False, gate="never", max_steps=1, sft_every=0
    )
    (step,), expected = episode.steps, expected or belief
    assert {action: prob for action, prob in probabilities(step.scores).items() if prob > 1e-3} == pytest.approx(
        expected, abs=1e-3
    )
    entropy = -sum(prob * math.log(prob) for prob in expected.values()) / math.log(4)
    assert step.gate.entropy == pytest.approx(entropy, abs=1e-2)
    assert (notes(step)["doubt"].text if "doubt" in notes(step) else None) == doubtful


async def test_a_tool_whose_name_only_begins_well_does_not_displace_a_likelier_one(store):
    belief = {call_action("cancan", {}): 0.9, refund(18): 0.1}
    flags = {"env": REFUNDS, "think": False, "gate": "never", "max_steps": 1, "sft_every": 0, "queries": 1}
    (episode,) = await run_scripted(store, Believing(belief), **flags)
    assert episode.steps[0].action == refund(18)


@pytest.mark.parametrize("text", ["it goes on " * 60, "the file is /srv/data/old/20"])
async def test_a_call_that_was_cut_off_keeps_its_probability_but_is_made_only_if_it_looped(store, monkeypatch, text):
    async def cut_off(call, prompt, starts, schemas):
        return [f' {{"summary": "{text}' if "escalate" in start.text else ' {"order": 18' for start in starts]

    monkeypatch.setattr(ScheduledCall, "write_arguments", cut_off)
    model = Believing({escalate("a lamp came in pieces"): 0.6, refund(18): 0.4})
    (episode,) = await run_scripted(store, model, env=REFUNDS, think=False, gate="never", max_steps=1, sft_every=0)
    (step,) = episode.steps
    assert list(probabilities(step.scores).values()) == pytest.approx([0.6, 0.4], abs=1e-3)
    assert (step.action == escalate(text), step.invalid) == ("goes on" in text, "goes on" not in text)


def test_a_templates_own_form_is_used_for_tools_calls_and_results():
    chat, tools = ChatFormat(build_tokenizer(HERMES)), [{"name": "pay", "description": "<|im_end|>", "parameters": {}}]
    opening = chat.opening("Be good.", tools)
    assert '<tools>[{"type": "function"' in opening and opening.count("<|im_end|>") == 1
    assert chat.spelled(PAY) == f"<tool_call>\n{PAY}\n</tool_call>"
    assert chat.answer_to(PAY, "paid") == "\n<|im_start|>user\n<tool_response>paid</tool_response>"
    assert chat.answer_to(REPLY, "Thanks") == "\n<|im_start|>user\nThanks"
    plain = ChatFormat(build_tokenizer(CHATML))
    assert plain.spelled(PAY) == PAY and '{"name": "pay"' in plain.opening("Be good.", tools)


async def test_a_chat_server_gets_native_tools_and_its_samples_are_the_distribution(store, small):
    with serving() as server:
        flags = {"env": small(), "model": "api:m", "api_base": server.base, "scores": "samples", "samples": 4}
        server.respond = lambda request: (
            answer(f"Done, {len(server.requests)}.")
            if request["messages"][-1]["role"] == "tool" or "tools" not in request
            else calling("pay", order=17 if len(server.requests) % 4 == 0 else 18, fast=True)
        )
        (episode,), _ = await run_with(store, gate="never", **flags)
    paid, replied = episode.steps
    assert list(probabilities(paid.scores).values()) == pytest.approx([0.75, 0.25]) and paid.action == PAY
    assert notes(paid)["doubt"].text == "order"
    assert [parse_call(action.text)[0] for action in replied.scores] == ["reply"] and episode.ending == "success"
    *_, made, result = server.requests[-1]["messages"]
    assert made["tool_calls"][0]["function"] == {"name": "pay", "arguments": '{"fast": true, "order": 18}'}
    assert (result["tool_call_id"], result["content"]) == (made["tool_calls"][0]["id"], "paid")
    assert [tool["function"]["name"] for tool in server.requests[-1]["tools"]] == ["pay", "wait", "reply"]


async def test_an_invalid_call_is_answered_and_never_made(store, small):
    with serving() as server:
        server.respond = lambda request: calling("pay", order=99, fast=True)
        flags = {"model": "api:m", "api_base": server.base, "scores": "samples", "samples": 2, "max_steps": 1}
        (episode,), _ = await run_with(store, env=small(), gate="never", **flags)
    assert episode.steps[0].invalid and "99 is not one of [17, 18]" in episode.last_observation.text
    assert not Path(small() + ".log").exists()


@pytest.mark.parametrize("said", [f"I will NOT run {PAY} until you confirm.", "It is paid.\nAction: none is needed."])
async def test_a_call_that_is_only_spoken_of_is_not_made(store, small, said):
    with serving() as server:
        server.respond = lambda request: answer(said)
        flags = {"model": "api:m", "api_base": server.base, "scores": "samples", "samples": 2}
        (episode,), _ = await run_with(store, env=small(), gate="never", **flags)
    assert [step.action for step in episode.steps] == [call_action("reply", {"text": said})]


@pytest.mark.parametrize("text", ["'Hello.'", "str(time.time_ns())"])
def test_a_call_that_was_cut_short_is_made_neither_on_resuming_nor_on_retrying(small, text):
    world = Path(small(replayable=False))
    reset = f"    def reset(self, task): return dataclasses.replace(super().reset(task), text={text})"
    world.write_text(f"import dataclasses, time{world.read_text()}{reset}")

    def stop(*arguments):
        raise KeyboardInterrupt

    with serving() as server, pytest.MonkeyPatch.context() as patched:
        server.respond = lambda request: calling("pay", order=18, fast=True)
        patched.setattr(Store, "add_step", stop)
        sag(f"eval --model api:m --api-base {server.base} --scores samples --gate never --env {world}", status=130)
        patched.undo()
        assert "cut short" in sag("eval --resume 1", status=1).stderr
        assert "replayable = True" in sag("eval --resume 1 --retry-errors", status=2).stderr
    assert Path(f"{world}.log").read_text() == "18\n"


async def test_a_critic_may_write_a_call_that_the_actor_did_not(store, small):
    with serving() as server:
        server.respond = lambda request: calling("pay", order=18, fast=True)
        model = Believing({call_action("wait", {"minutes": 1}): 1})

        flags = {"env": small(), "think": False, "gate": "always", "max_steps": 1, "sft_every": 0, "batch": 1}
        settings = build_settings(flags | {"critic": "api:m", "api_base": server.base})
        critic = load_agent(build_settings(flags | {"model": "api:m", "api_base": server.base, "scores": "samples"}))
        agent = replace(critic, settings=settings, actor=model, hosted={"critic": critic.hosted["critic"]})
        with open_tasks(settings) as (world, tasks):
            await Runner(agent, world, tasks, store).play_all(Driver())
    (step,) = store.episode(1, 0).steps
    assert (step.action, step.chosen_by, PAY in probabilities(step.scores)) == (PAY, "critic", False)


class Halting(Driver):
    async def notice(self, event):
        if isinstance(event, Acted):
            raise RunHaltedError("Stop.")


async def test_calls_with_real_effects_are_never_made_again(store, small):
    world, flags = small(replayable=False), {"think": False, "gate": "never", "max_steps": 2, "sft_every": 0}
    await run_scripted(store, model := Believing({PAY: 0.8, REPLY: 0.2}), env=world, **flags)

    async def load(settings):
        return Agent(settings, model, model)

    with pytest.raises(BadInputError, match="replayable = True"):
        await Search(store, store.run(1)).play(load, {})
    with pytest.raises(RunHaltedError):
        await run_scripted(store, model, Halting(), env=world, **flags)
    run = store.run(2)
    with open_tasks(run.settings) as (opened, tasks), pytest.raises(Exception, match="cut short"):
        await Runner(await load(run.settings), opened, tasks, store, run).play_all(Driver())
    assert Path(world + ".log").read_text() == "18\n" * 3


async def test_a_blank_keeps_the_listed_actions_and_takes_a_critics_own_words(store, tmp_path):
    (world := tmp_path / "open.py").write_text(
        Path(GUESS).read_text().replace("text, actions,", "text, actions[:2], blank=('guess ', ''),")
    )
    model = ScriptedModel(lambda prompt, sampling: " guess 7" if "Rationale" in prompt else "5")
    flags = {"think": False, "gate": "always", "critic_choice": "parse", "max_steps": 1, "episodes": 1, "sft_every": 0}
    (episode,) = await run_scripted(store, model, env=str(world), queries=1, **flags)
    assert episode.steps[0].observation.actions == ("guess 5", "guess 1", "guess 2")
    assert (episode.steps[0].action, episode.steps[0].invalid) == ("guess 7", False)


def test_the_desks_expert_wins_and_its_atif_has_real_calls_that_import_the_same(tmp_path):
    assert sag_tui.evaluate(env="desk", method="expert", episodes=40)["successes"] == 40
    sag("export 1 --format atif --output", tmp_path / "log.jsonl")
    first = Trajectory.model_validate_json((tmp_path / "log.jsonl").read_text().splitlines()[0])
    assert [call.function_name for step in first.steps for call in step.tool_calls or ()] == ["find_orders", "refund"]
    sag("import", tmp_path / "log.jsonl")
    played, imported = (
        [(step["observation"], step["action"]) for step in objects(sag(f"export {run}"))] for run in (1, 2)
    )
    assert played == imported


def test_a_baseline_says_that_it_cannot_call_tools():
    assert "Use sag or scored" in sag("eval --env desk --method random --episodes 1", status=2).stderr


@pytest.mark.slow
def test_teach_and_why_work_on_tools(tiny, tmp_path):
    flags = {"env": "desk", "think": False, "demos": 0, "device": "cpu"}
    taught = sag_tui.teach(
        model=tiny(), episodes=4, held_out=1, epochs=3, learning_rate=0.01, output=tmp_path / "a", **flags
    )
    assert taught["pairs"] == 6 and taught["after"]["loss"] < taught["before"]["loss"]
    sag_tui.evaluate(adapter=str(tmp_path / "a"), episodes=1, max_steps=2, gate="never", sft_every=0, **flags)
    assert sag_tui.why(1, rollouts=2)["summary"]["rollouts"] == 2


@pytest.mark.slow
async def test_a_person_edits_a_call_until_it_fits_its_schema(store, tiny, small):
    async with inspecting(live(env=small(), model=tiny(), gate="never", think=False)) as person:
        await person.press("a", "enter")
        await person.sees("Edit the call")
        await person.pilot.press("ctrl+u")
        await person.type(PAY.replace("18", "19"))
        await person.sees("19 is not one of [17, 18]")
        await person.pilot.press("ctrl+u")
        await person.type('{"name":"pay","arguments":{"order":18,"fast":true}}')
        await person.sees("paid")
    assert (store.episode(1, 0).steps[0].action, store.episode(1, 0).steps[0].chosen_by) == (PAY, "human")
