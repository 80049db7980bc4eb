import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from commands import COMMAND, objects, sag
from helpers import full_pass_logprob, reference_model


def test_eval_totals_agree_with_the_export_and_anyone_can_check_a_score(tiny):
    flags = (
        "--episodes 2 --max-steps 3 --demos 0 --thought-tokens 2 --rationale-tokens 2 --gate random:0.5 --device cpu"
    )
    (summary,) = objects(sag(f"eval --json {flags} --model", tiny()))
    steps = objects(sag("export last --prompts"))
    assert [(step["episode"], step["step"]) for step in steps] == [(e, s) for e in range(2) for s in range(3)]
    assert summary["critic_calls"] == sum(step["critic"] is not None for step in steps) > 0
    for total in ("tokens", "computed_tokens"):
        assert summary[total] == sum(step[total] for step in steps)
    assert objects(sag("runs --json")) == [{"runs": [summary]}]
    action = steps[-1]["actions"][0]
    expected = full_pass_logprob(reference_model(tiny()), steps[-1]["prompt_ids"], action["token_ids"])
    assert action["logprob"] == pytest.approx(expected, abs=1e-3)


def test_the_documented_fields_are_all_there():
    (summary,) = objects(sag("eval --json --method expert --episodes 1"))
    step = objects(sag("export 1"))[-1]
    totals = "run episodes successes success_rate steps critic_calls tokens computed_tokens updates"
    fields = "run episode step task observation thought actions action chosen_by expert_action adapter_version reward"
    assert summary.keys() >= set(totals.split())
    assert step.keys() >= {*fields.split(), "seconds"}
    assert [step[name] for name in ("entropy", "margin", "gate_score", "gate_open", "critic")] == [None] * 5
    assert (step["done"], step["success"], step["actions"][0]["logprob"]) == (True, True, None)


def test_tables_show_each_task_type_and_keep_text_as_text():
    rows = sag("eval --method expert --task test/goto/1 --task test/unlock/1 --name [/b]:x:").stdout.splitlines()
    assert [row.split()[:3] for row in rows if "100%" in row] == [
        ["goto", "1/1", "100%"],
        ["unlock", "1/1", "100%"],
        ["all", "2/2", "100%"],
    ]
    assert "[/b]:x:" in sag("runs").stdout


def test_play_replays_an_exported_episode_from_a_file_or_a_pipe(tmp_path):
    sag("eval --method expert --task test/putnext/4")
    steps = objects(sag("export last"))
    text = "\ufeff" + "\r\n\r\n".join(f" {step['action']} " for step in steps)
    (tmp_path / "actions.txt").write_text(text)
    played = objects(sag("play --env babyai --task test/putnext/4 --json --actions", tmp_path / "actions.txt"))
    assert [state["observation"] for state in played[:-1]] == [step["observation"] for step in steps]
    assert played[-1]["success"]
    assert objects(sag("play --task test/putnext/4 --json", typed=text)) == played


def test_alfworld_end_to_end(alfworld_games, tiny):
    flags = (
        "--env alfworld --split train --episodes 1 --no-think --gate always --critic expert --sft-every 1 --sft-steps 1"
    )
    (summary,) = objects(sag(f"eval --json {flags} --data", alfworld_games, "--model", tiny()))
    assert (summary["successes"], summary["updates"], summary["critic_simulated"]) == (1, 1, True)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("eval --task nonsense", "test/goto/"),
        ("eval --tau 7", "--tau cannot be 7"),
        ("eval --task test/goto/1 --episodes 2", "played once"),
        ("eval --model ./no/such/folder", "no such folder"),
        ("eval --device tpu", "Choose from: auto"),
        ("eval --env alfworld", "alfworld"),
        ("eval --config missing.toml", "Cannot read the settings file"),
        ("eval --config ~nobody-here/x.toml", "Cannot read the settings file"),
        ("export last", "no database"),
        ("play --actions missing.txt", "Cannot read the action file"),
        ("watch", "sag-tui eval"),
    ],
)
def test_bad_input_exits_with_2_and_the_fix(line, message):
    result = sag(line, status=2)
    assert message in result.stderr
    assert (result.stdout, objects(sag("runs --json"))) == ("", [{"runs": []}])


def test_a_bad_critic_is_refused_before_the_actor_loads(tiny):
    assert "Loading" not in sag("eval --critic ./no/such/folder --model", tiny(), status=2).stderr


@pytest.mark.slow
@pytest.mark.parametrize(("stop", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 130), (signal.SIGKILL, -9)])
def test_an_interrupted_run_says_so_and_keeps_its_episodes(stop, status):
    def as_in_a_script():
        signal.signal(signal.SIGINT, signal.SIG_IGN)

    command = [COMMAND, "eval", "--method", "random", "--episodes", "5000"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=as_in_a_script) as process:
        next(line for line in process.stderr if line.startswith("2/5000"))
        process.send_signal(stop)
        assert "Traceback" not in process.stderr.read()
    (run,) = objects(sag("runs --json"))[0]["runs"]
    assert (process.returncode, run["status"]) == (status, "interrupted")
    assert run["episodes"] >= 2


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_while_python_shuts_down_prints_no_traceback(stop):
    lingering = (
        "import atexit, time; from sag_tui.__main__ import main;"
        "atexit.register(lambda: print('closing', flush=True) or time.sleep(60)); main()"
    )
    command = [sys.executable, "-c", lingering, "eval", "--method", "random", "--episodes", "1"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        assert "closing\n" in process.stdout
        process.send_signal(stop)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode == -stop


@pytest.mark.slow
@pytest.mark.parametrize("command", [[COMMAND], [sys.executable, "-m", "sag_tui"]])
def test_it_works_in_a_research_repo_with_the_same_package_names(tmp_path, command):
    (tmp_path / "envs").mkdir()
    for theirs in ("envs/__init__.py", "engine.py"):
        (tmp_path / theirs).write_text("raise SystemExit('theirs')")
    line = [*command, "eval", "--method", "expert", "--episodes", "1", "--json"]
    output = subprocess.check_output(line, cwd=tmp_path, env=os.environ | {"PYTHONPATH": "."})
    assert json.loads(output)["successes"] == 1


@pytest.mark.slow
@pytest.mark.parametrize("line", ["--help", "runs", "export last", "eval --method expert --episodes 1"])
def test_light_commands_import_neither_torch_nor_textual(line):
    sag("eval --method random --episodes 1")
    command = [sys.executable, "-X", "importtime", "-m", "sag_tui", *line.split()]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {row.rpartition("|")[2].strip() for row in log.splitlines()}
    assert "typer" in imported
    assert not imported & {"torch", "textual"}


@pytest.mark.slow
def test_the_version_and_completion_of_commands_and_their_options():
    assert sag("--version").stdout.startswith("sag-tui 0.")
    assert "<bool>" not in "".join(sag(f"{command} --help").stdout for command in ("", "eval", "runs", "runs delete"))
    sag("eval --method expert --episodes 1 --name ceiling")
    commands = [("sw", "sweep"), ("eval --critic-b", "--critic-budget"), ("runs ren", "rename")]
    values = [("eval --method ex", "expert"), ("report cei", "ceiling"), ("report last --format h", "html")]
    for typed, offered in commands + values:
        words = {"COMP_WORDS": f"sag-tui {typed}", "COMP_CWORD": str(len(typed.split()))}
        asking = os.environ | words | {"_SAG_TUI_COMPLETE": "complete_bash"}
        assert subprocess.check_output([COMMAND], env=asking, text=True).split() == [offered]


def test_play_forgives_case_and_sends_a_users_world_only_what_it_offers():
    assert objects(sag("play --task test/goto/1 --json", typed="Turn Left\nDROP\n"))[-1]["action"] == "drop"
    guess = Path(__file__).parents[3] / "examples/guess.py"
    assert objects(sag("play --task 3 --json --env", guess, typed="Guess 3\n"))[-1]["success"]
    refusal = sag("play --task 3 --env", guess, typed="guess 1\nguess 11\n", status=2).stderr
    assert "Line 2 of the actions: Unknown action 'guess 11'" in refusal


@pytest.mark.parametrize(
    ("content", "fix"),
    [("[grid]\nseed = [0]", "sag-tui sweep"), ('db = "x.db"', "Use --db"), ("seed = [0, 1]", "under [grid]")],
)
def test_a_misplaced_setting_is_pointed_to_its_place(tmp_path, content, fix):
    (file := tmp_path / "settings.toml").write_text(content)
    assert fix in sag("eval --config", file, status=2).stderr


def test_a_method_with_no_gate_says_which_options_it_ignores():
    told = sag("eval --method expert --episodes 1 --gate always --tau 0.5").stderr
    assert [name for name in ("gate", "tau", "critic") if f"does not use --{name}," in told] == ["gate", "tau"]
    assert "runs rename" in sag("eval --resume 1 --name other", status=2).stderr
