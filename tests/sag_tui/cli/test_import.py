"""`sag-tui import`, and what can be done with the run that it makes."""

import asyncio
import json
from contextlib import nullcontext

import pytest
from atif import Trajectory

import sag_tui
from engine.run import importing
from engine.run.importing import records

from commands import objects, sag
from inspecting import inspecting


def call(name, number, **arguments):
    return {"id": f"c{number}", "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}


REFUND = [
    {"role": "system", "content": "You run a refund desk."},
    {"role": "user", "content": [{"type": "text", "text": "Refund [bold]my café order."}, {"type": "image_url"}]},
    {"role": "assistant", "content": "Checking.", "tool_calls": [call("order", 1, z=1, id="é"), call("policy", 2)]},
    {"role": "tool", "tool_call_id": "c2", "content": [{"type": "text", "text": "30 days"}]},
    {"role": "tool", "tool_call_id": "c1", "content": "paid"},
    {"role": "assistant", "content": "Done.", "reasoning_content": "It is in time."},
    {"role": "user", "content": "Thanks"},
]
STEPS = [
    (
        "Refund [bold]my café order.\n[image]",
        "Checking.",
        '{"name": "order", "arguments": {"id": "é", "z": 1}}',
        "paid",
    ),
    ("paid", None, '{"name": "policy", "arguments": {}}', "30 days"),
    ("30 days", "It is in time.", "Done.", "Thanks"),
]


def told(run="last"):
    return [(one["observation"], one["thought"], one["action"], one["next_observation"]) for one in sag_tui.steps(run)]


@pytest.fixture
def log(tmp_path):
    def write(*records, name="log.jsonl"):
        (tmp_path / name).write_text("".join(json.dumps(record) + "\n" for record in records))
        return tmp_path / name

    return write


LAYOUTS = {
    "a line each": lambda: (json.dumps(REFUND) + "\n\n") * 2,
    "objects, indented": lambda: json.dumps([{"messages": REFUND}] * 2, indent=2, ensure_ascii=False),
    "an array of lists": lambda: json.dumps([REFUND] * 2),
    "one after another": lambda: json.dumps({"messages": REFUND}, indent=1).replace("\n", "\r\n") * 2,
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_steps(tmp_path, layout, encoding, monkeypatch):
    monkeypatch.setattr(records, "_CHUNK", 7)
    (tmp_path / "log.json").write_bytes(LAYOUTS[layout]().encode(encoding))
    assert sag_tui.import_logs(tmp_path / "log.json")["episodes"] == 2
    assert told() == STEPS * 2


def test_a_message_a_line_is_one_conversation(log):
    sag_tui.import_logs(log(*REFUND))
    assert told() == STEPS
    assert next(sag_tui.steps(prompts=True))["prompt"] == "You run a refund desk."


def test_a_models_malformed_arguments_are_kept_as_an_invalid_step(log):
    broken = {"role": "assistant", "function_call": {"name": "order", "arguments": '{"id": '}}
    sag_tui.import_logs(log([REFUND[1], broken, {"role": "function", "content": "bad"}]))
    (step,) = sag_tui.steps()
    assert (json.loads(step["action"])["arguments"], step["invalid"], step["next_observation"]) == (
        '{"id": ',
        True,
        "bad",
    )


def test_an_unknown_outcome_is_no_failure(log):
    facts = [{"reward": 1.0}, {"success": False}, {"reward": 0.5}, {}]
    summary = sag_tui.import_logs(log(*({"messages": REFUND, "task_id": at} | one for at, one in enumerate(facts))))
    assert [episode["ending"] for episode in sag_tui.episodes()] == ["success", "failure", "unknown", "unknown"]
    assert (summary["episodes"], summary["unjudged"], summary["success_rate"]) == (4, 2, 0.5)
    assert sag_tui.report()["runs"][0]["success_rate"] == 0.5
    assert "2 of 4 conversations" in " ".join(sag("report last").stdout.split())
    assert "1 conversation and 3 steps; 1 of unknown outcome." in sag("import", log(REFUND)).stdout
    assert sag_tui.runs()[1]["success_rate"] is None
    assert "0/" not in sag("runs").stdout
    assert "0%" not in sag("report last").stdout


@pytest.mark.parametrize(
    ("bad", "said"),
    [
        ('{"messages": [', "this is not JSON"),
        ('{"text": "hello"}', "this is no conversation"),
        ('[{"role": "robot", "content": "hi"}]', "message 1 has the role 'robot'"),
        ('{"messages": [{"role": "assistant", "tool_calls": [{"function": {}}]}]}', "a tool call has no name"),
        ('{"messages": [{"role": "assistant", "content": [{"type": "tool_use"}]}]}', "these are Anthropic's"),
        ('{"schema_version": "ATIF-v1.8", "steps": [3]}', "step 1 is not a JSON object"),
    ],
)
def test_a_bad_record_names_its_line_and_nothing_is_imported(log, tmp_path, bad, said):
    (tmp_path / "bad.jsonl").write_text(f"{json.dumps(REFUND)}\n\n{bad}\n")
    result = sag("import", log(REFUND), tmp_path / "bad.jsonl", status=2)
    assert f"bad.jsonl, line 3: {said}" in " ".join(result.stderr.split())
    assert sag_tui.runs() == []


def test_an_interrupted_import_leaves_no_run(store, log, monkeypatch):
    monkeypatch.setattr(importing, "_EPISODES_A_TRANSACTION", 1)

    def interrupt(doing, share):
        if share:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        asyncio.run(
            importing.import_logs([log(REFUND, REFUND)], store.path, None, {}, slow_work=lambda: nullcontext(interrupt))
        )
    assert sag_tui.runs() == []


def test_our_own_atif_comes_back_as_it_was(tmp_path):
    sag("eval --method random --episodes 3 --task-type goto")
    sag("export 1 --format atif --output", tmp_path / "ours.json")
    sag("import", tmp_path / "ours.json")
    assert told(2) == told(1)
    kept = ("task", "task_type", "goal", "ending", "steps", "reward")
    assert [[one[name] for name in kept] for one in sag_tui.episodes(2)] == [
        [one[name] for name in kept] for one in sag_tui.episodes(1)
    ]


def test_real_logs_keep_every_call_and_reply_and_survive_atif(shared, tmp_path):
    file = shared / "traces/tau-airline.jsonl"
    logs = list(map(json.loads, file.read_text().splitlines()))
    summary, steps = sag_tui.import_logs(file), list(sag_tui.steps())
    messages = [message for one in logs for message in one["messages"]]
    calls = [call["function"] for message in messages for call in message.get("tool_calls") or ()]
    called = [step for step in steps if step["action"].startswith('{"name"')]
    assert [json.loads(step["action"]) for step in called] == [
        one | {"arguments": json.loads(one["arguments"])} for one in calls
    ]
    assert [step["next_observation"] for step in called] == [
        one["content"] for one in messages if one["role"] == "tool"
    ]
    replies = [one["content"] for one in messages if one["role"] == "assistant" and not one.get("tool_calls")]
    assert [step["action"] for step in steps if step not in called] == replies
    assert summary["successes"] == sum(one["reward"] for one in logs)

    sag("export 1 --format atif --output", tmp_path / "again.jsonl")
    for line in (tmp_path / "again.jsonl").read_text().splitlines():
        Trajectory.model_validate_json(line)
    sag_tui.import_logs(tmp_path / "again.jsonl")
    assert told(2) == told(1)
    assert {task["first_difference"] for task in sag_tui.diff(1, 2)["tasks"]} == {None}


def test_the_run_serves_for_search_notes_pages_and_diff(log, tmp_path):
    sag("import --name before", log(REFUND))
    sag("import --name after", log([*REFUND[:5], {"role": "assistant", "content": "No."}]))
    assert {hit["run"] for hit in sag_tui.search("30 days")["hits"]} == {1, 2}
    sag("note before --episode 0 --step 2 hasty")
    sag("export before --episode 0 --output", tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert "hasty" in page and "does not say how well" in page and "ending lost" not in page
    (task,) = objects(sag("diff before after --json"))[0]["tasks"]
    assert (task["first_difference"], task["flipped"]) == (2, False)


@pytest.mark.parametrize("line", ["why 1", "calibrate 1", "eval --resume 1", "teach --from 1"])
def test_what_needs_a_live_world_says_so(log, line, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sag("import", log({"messages": REFUND, "reward": 0}))
    assert "needs a live world" in " ".join(sag(line, status=2).stderr.split())


async def test_replay_shows_it_and_does_not_fork_it(log):
    sag_tui.import_logs(log(REFUND))
    async with inspecting(lambda app: app.browse("1")) as person:
        await person.sees("of unknown outcome")
        await person.press("enter")
        await person.sees("Refund [bold]my café order.", '"name": "order"')
        await person.press("f")
        await person.sees("imported from logs")


@pytest.mark.slow
async def test_a_stand_in_scores_each_step_and_is_named_as_one(store, tiny, tmp_path):
    (log := tmp_path / "log.json").write_text(json.dumps(REFUND))
    summary = sag_tui.import_logs(log, model=tiny(), device="cpu", tau=0)
    steps = store.episode(1, 0).steps
    assert [step.action for step in steps] == [action for _, _, action, _ in STEPS]
    for step in steps:
        assert step.action in [action.text for action in step.scores] and step.has_stand_in
        assert step.gate.open == (sum(action.prob > 0 for action in step.scores) > 1)
        assert sum(action.prob for action in step.scores) == pytest.approx(1)
    assert (summary["tokens"], summary["critic_calls"], summary["success_rate"]) == (0, 0, None)
    first = steps[0].deliberation[0].prompt.text
    assert "You run a refund desk." in first and '"id": {"type": "string"}' in first and "Checking." not in first
    async with inspecting(lambda app: app.browse("last")) as person:
        await person.press("enter")
        await person.sees("Actions (a stand-in's)", "would not ask")
        await person.press("right")
        await person.sees("would ask")


def test_a_stand_ins_options_need_a_model_and_its_tools_are_checked_first(tmp_path):
    (log := tmp_path / "log.json").write_text(json.dumps({"messages": REFUND, "tools": [{"description": "No name."}]}))
    assert "Add --model" in sag("import --tau 1", log, status=2).stderr
    assert "line 1: its tools cannot be read" in sag("import --model api:m", log, status=2).stderr
    assert not (tmp_path / "runs.db").exists()
