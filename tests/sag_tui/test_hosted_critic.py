"""A hosted critic or actor against a real server and against a fake that misbehaves, both on loopback."""

import socket
import subprocess
import sys
from pathlib import Path

import pytest

from commands import objects, sag
from fake_server import SILENCE, answer, serving

KEY = "sk-test-0123456789"
EVAL = "eval --task test/unlock/1 --gate always --no-think --demos 0 --device cpu"


def refusal(status):
    return status, {"error": {"message": f"no, {KEY}"}}


@pytest.fixture
def fake(monkeypatch, tiny):
    """Runs `eval` against a server that gives the scripted replies in turn, and then good ones."""
    monkeypatch.setenv("OPENAI_API_KEY", KEY)

    def run(flags, *replies, status=0, as_actor=False):
        server.script.extend(replies)
        if as_actor:
            return sag(f"eval --task test/unlock/1 --model api:Big --api-base {server.base} {flags}", status=status)
        return sag(f"{EVAL} --critic api:Judge --api-base {server.base} {flags} --model", tiny(), status=status)

    with serving() as server:
        run.server, run.requests = server, server.requests
        yield run


def test_its_action_runs_and_the_servers_counts_are_priced(fake):
    (summary,) = objects(fake("--max-steps 2 --input-price 2 --output-price 8 --json"))
    steps = objects(sag("export last"))
    assert [(step["action"], step["chosen_by"], step["critic"]["rationale"]) for step in steps] == [
        ("turn left", "critic", "Look about.")
    ] * 2
    assert summary["cost"] == pytest.approx(2 * (1000 * 2 + 10 * 8) / 1e6)
    authorization, request = fake.server.keys[-1], fake.requests[-1]
    assert (authorization, request["model"]) == (f"Bearer {KEY}", "Judge")
    assert f"Action: turn left\nObservation: {steps[1]['observation']}" in request["messages"][1]["content"]


@pytest.mark.slow
def test_a_429_a_500_and_a_time_out_are_retried(fake):
    flags = "--max-steps 1 --api-retries 3 --api-timeout 1 --json"
    (summary,) = objects(fake(flags, SILENCE, refusal(429), refusal(500)))
    assert (len(fake.requests), summary["critic_failures"]) == (4, 0)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("reply", "recorded"),
    [
        (refusal(429), "RateLimitError"),
        (refusal(500), "InternalServerError"),
        (SILENCE, "APITimeoutError"),
        (answer(""), "empty"),
        (answer(None), "empty"),
        ((200, {"choices": []}), "empty"),
        ((200, "nonsense"), "nonsense"),
    ],
)
def test_a_failed_call_falls_back_to_the_actor_and_is_recorded(fake, reply, recorded):
    (summary,) = objects(fake("--max-steps 2 --api-retries 0 --api-timeout 1 --json", reply))
    failed, fine = objects(sag("export last"))
    assert recorded in failed["critic"]["error"]
    assert (failed["action"], failed["chosen_by"], fine["chosen_by"]) == (failed["actor_action"], "actor", "critic")
    assert summary["critic_failures"] == 1


def test_a_reply_without_usage_is_estimated_and_labelled(fake):
    table = fake("--max-steps 1 --input-price 1 --output-price 1", answer(usage=False)).stdout
    assert "no token counts for 1 call" in table
    assert objects(sag("runs --json"))[0]["runs"][0]["cost"] > 0


@pytest.mark.slow
def test_repeated_failure_stops_the_run_and_the_key_is_nowhere(fake, tmp_path):
    result = fake("--api-retries 0", answer(), *[refusal(401)] * 3, status=1)
    (run,) = objects(sag("runs --json"))[0]["runs"]
    assert "failed 3 times in a row" in result.stderr
    assert (run["status"], run["episodes"], len(objects(sag("export last")))) == ("interrupted", 0, 3)
    assert KEY not in result.output
    assert not any(KEY.encode() in path.read_bytes() for path in tmp_path.glob("runs.db*"))


def test_it_stops_cleanly_before_the_cost_limit(fake):
    result = fake("--input-price 0 --output-price 1000 --max-cost 0.17 --json")
    (summary,) = objects(result)
    # Each call costs 0.01, and could have cost 0.144.
    assert (summary["cost"], summary["status"], len(fake.requests)) == (pytest.approx(0.03), "interrupted", 3)
    assert "--max-cost" in result.stderr


@pytest.mark.slow
def test_replies_that_no_step_holds_count_towards_the_limit_across_resumes(fake):
    fake.server.respond = lambda request: answer(None, {"prompt_tokens": 1, "completion_tokens": 100})
    flags = "--method react --max-steps 3 --input-price 0 --output-price 1000 --max-cost 0.75"
    fake(flags, answer(), status=1, as_actor=True)
    fake("--resume 1", status=1, as_actor=True)
    (summary,) = objects(fake("--resume 1 --json", as_actor=True))
    assert (len(fake.requests), summary["cost"]) == (7, pytest.approx(0.01 + 6 * 0.1))


def test_what_a_server_would_not_take_is_said_once_with_the_results(fake):
    fixed = 400, {"error": {"message": "Unsupported value.", "param": "temperature"}}
    assert "refuses the temperature" in fake("--method react --max-steps 2", fixed, as_actor=True).stdout
    assert len(objects(sag("runs --json"))[0]["runs"][0]["notices"]) == 1
    assert "refuses the temperature" in sag("report 1 --json").stdout
    assert (fake.server.connections, fake.server.hung_up.wait(30)) == (1, True)


def test_react_plays_with_a_hosted_actor_and_a_failed_call_wastes_no_step(fake):
    replies = [answer("**Thought:** Look about. **Action:** turn left"), refusal(500), answer("fly away")]
    flags = "--method react --demos 1 --max-steps 2 --api-retries 0 --input-price 2 --output-price 8 --json"
    (summary,) = objects(fake(flags, *replies, as_actor=True))
    steps = objects(sag("export last --prompts"))
    assert [(step["thought"], step["action"], step["invalid"]) for step in steps] == [
        ("Look about.", "turn left", False),
        (None, "fly away", True),
    ]
    assert (summary["model"], summary["critic"], summary["tokens"]) == ("api:Big", None, 2020)
    assert summary["cost"] == pytest.approx(2 * (1000 * 2 + 10 * 8) / 1e6)
    system, *_, said, seen = fake.requests[-1]["messages"]
    assert (system["role"], seen) == ("system", {"role": "user", "content": steps[1]["observation"]})
    assert said == {"role": "assistant", "content": "Thought: Look about.\nAction: turn left"}
    assert steps[1]["prompt_ids"] == []


@pytest.mark.slow
def test_a_hosted_actor_reflects_keeps_to_its_context_and_resumes(fake):
    left, flags = (
        answer("Action: turn left"),
        "--method reflexion --attempts 2 --demos 0 --max-steps 9 --max-context 900",
    )
    fake(f"{flags} --api-retries 0", *[left] * 9, *[refusal(500)] * 3, status=1, as_actor=True)
    fake("--resume 1", answer("New plan: Go right.\nThen on."), as_actor=True)
    steps = objects(sag("export last"))
    assert steps[8]["dropped_turns"] > 0
    assert steps[9]["deliberation"][0]["text"] == "Go right. Then on."
    assert "- Go right. Then on.\nTask:" in fake.requests[-1]["messages"][1]["content"]


def test_without_a_key_or_a_server_it_is_refused(tiny):
    assert "OPENAI_API_KEY" in sag("eval --critic api:Judge --model", tiny(), status=2).stderr


def test_a_real_server(smol, tiny):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    serve = [Path(sys.executable).with_name("transformers"), "serve", smol, "--host", "127.0.0.1", "--port", str(port)]
    with subprocess.Popen(
        [*serve, "--dtype", "float32"], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as server:
        try:
            assert any("Uvicorn running" in line for line in server.stdout)
            flags = f"--critic api:{smol} --api-base http://127.0.0.1:{port}/v1 --max-steps 1 --rationale-tokens 1"
            (summary,) = objects(sag(f"{EVAL} {flags} --input-price 1 --output-price 1 --json --model", tiny()))
        finally:
            server.kill()
    (step,) = objects(sag("export last"))
    assert (summary["critic_calls"], summary["estimated_calls"]) == (1, 0)
    assert summary["cost"] > 200 / 1e6
    # This model runs on past any limit, and names no action.
    assert ("cut off" in step["critic"]["error"], step["chosen_by"]) == (True, "actor")
