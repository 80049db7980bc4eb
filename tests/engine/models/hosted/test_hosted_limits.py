"""A hosted model within its limits: the bill, the rate, the reply's length and the server's context."""

import asyncio
import json
import socket
from contextlib import suppress

import pytest

from engine.config.options import build_settings
from engine.core.cost import Bill, cost_at_most, hosted_cost
from engine.models.hosted.cues import states_action
from engine.models.hosted.rate_limit import named_wait
from engine.models.hosted.replies import read_reply
from envs.errors import BudgetSpentError, RunHaltedError

from fake_server import SILENCE, answer

MOVE = "Thought: It is shut.\nAction: go to desk 12"
MESSAGES = [("system", "Play."), ("user", "A hall.")]


@pytest.mark.parametrize(
    ("usage", "bill"),
    [
        ({"prompt_tokens_details": {"cached_tokens": 600, "cache_write_tokens": 300}}, Bill(1000, 5, 600, 300)),
        ({"prompt_cache_hit_tokens": 600}, Bill(1000, 5, 600)),
        ({"cache_creation_input_tokens": 300, "prompt_tokens_details": None}, Bill(1000, 5, 0, 300)),
        ({"prompt_tokens_details": {"cached_tokens": 5000}}, Bill(1000, 5, 1000)),
    ],
)
def test_cached_tokens_are_read_under_each_name(usage, bill):
    body = answer(MOVE, {"prompt_tokens": 1000, "completion_tokens": 5} | usage)[1]
    assert read_reply(json.dumps(body)).bill == bill


@pytest.mark.parametrize(("cached_price", "cost", "at_most"), [(None, 6.35, 10.85), (1, 5.45, 5.45)])
def test_the_ceiling_assumes_no_discount_that_was_not_given(cached_price, cost, at_most):
    prices = {"input_price": 10, "output_price": 20, "cached_price": cached_price}
    settings, bill = build_settings({"method": "react", "model": "api:m"} | prices), Bill(1000, 5, 600, 300)
    assert (
        1000 * hosted_cost(settings, {"critic": bill}),
        1000 * cost_at_most(settings, {"critic": bill}),
    ) == pytest.approx((cost, at_most))


@pytest.mark.slow
@pytest.mark.parametrize("unanswered", [SILENCE, (504, {"error": "The upstream is slow."})])
async def test_an_unanswered_attempt_is_billed_at_its_worst(server, hosted, unanswered):
    server.respond = lambda request: unanswered
    model = hosted(input_price=0, output_price=1000, max_cost=0.025, api_retries=5, api_timeout=0.3)
    with pytest.raises(BudgetSpentError):
        await model.ask(MESSAGES, 10)
    assert (len(server.requests), model.server.budget.bills["actor"].output_tokens) == (2, 20)


async def test_a_request_that_is_given_up_stays_on_the_bill(server, hosted):
    server.script, model = [SILENCE], hosted()
    asking = asyncio.create_task(model.ask(MESSAGES, 10))
    while not server.requests:
        await asyncio.sleep(0.01)
    asking.cancel()
    with suppress(asyncio.CancelledError):
        await asking
    assert model.server.budget.bills["actor"].output_tokens == 10


async def test_a_refusal_and_a_server_that_is_down_cost_nothing(server, hosted):
    server.script = [(500, {"error": "Broken."})]
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        for model in hosted(), hosted(api_base=f"http://127.0.0.1:{unheard.getsockname()[1]}/v1"):
            assert (bool((await model.ask(MESSAGES, 10)).error), model.server.budget.bills["actor"]) == (True, Bill())


async def test_a_prompt_in_another_script_is_not_underestimated(server, hosted):
    server.respond = lambda request: answer(MOVE, {"prompt_tokens": 400, "completion_tokens": 1})
    with pytest.raises(BudgetSpentError):
        await hosted(input_price=1000, output_price=0, max_cost=0.3).ask([("user", "門" * 400)], 10)
    assert not server.requests


@pytest.mark.parametrize(
    ("headers", "body", "seconds"),
    [
        ({"retry-after": "7"}, "", 7),
        ({"retry-after-ms": "250", "retry-after": "1"}, "", 0.25),
        ({}, '{"retryDelay": "34s"}', 34),
        ({"retry-after": "soon"}, "Please try again in 1m26.5s. Need more?", 86.5),
        ({}, "Please retry after 20 seconds.", 20),
        ({}, "Please try again in 120ms.", 0.12),
        ({}, "Slow down.", None),
    ],
)
def test_the_wait_is_found_wherever_it_is_named(headers, body, seconds):
    assert named_wait(headers, body) == pytest.approx(seconds)


@pytest.mark.slow
async def test_a_rate_limit_outlasts_the_retries_of_a_whole_batch(server, hosted):
    server.script, model = [(429, {"error": "Slow down."})] * 10, hosted(api_retries=1)
    replies = await asyncio.gather(*(model.ask(MESSAGES, 9) for _ in range(4)))
    assert [reply.error for reply in replies] == [None] * 4


async def test_an_empty_account_is_not_waited_for(server, hosted):
    server.respond = lambda request: (429, {"error": {"code": "insufficient_quota"}})
    assert "insufficient_quota" in (await hosted(api_retries=3).ask(MESSAGES, 9)).error
    assert len(server.requests) == 1


async def test_calls_that_fail_side_by_side_count_once(server, hosted):
    server.script, model = [(500, {"error": "Restarting."})] * 6, hosted()
    await asyncio.gather(*(model.ask(MESSAGES, 9) for _ in range(6)))
    assert (await model.ask(MESSAGES, 9)).error is None


@pytest.mark.parametrize("stub", [MOVE[:-1], "Thought: It is shut.\nAction:\n", "Thought: I might\nwait\nor"])
async def test_a_stub_is_asked_for_again_with_room(server, hosted, stub):
    server.script = [answer(stub, finish="length"), answer(MOVE)]
    assert (await hosted().ask(MESSAGES, 9, answers=states_action)).text == MOVE
    assert [request["max_tokens"] > 9 for request in server.requests] == [False, True]


async def test_a_model_that_runs_on_gets_less_room_than_one_that_reasons(server, hosted):
    server.respond = lambda request: answer("Well, it depends.\n" * 9, finish="length")
    assert "cut off" in (await hosted().ask(MESSAGES, 9, answers=states_action)).error
    assert [request["max_tokens"] for request in server.requests] == [9, 36]


async def test_a_reply_that_is_cut_after_its_answer_stands(server, hosted):
    server.script = [answer(f"{MOVE}\nObservation: On the", finish="length")]
    assert ((await hosted().ask(MESSAGES, 9, answers=states_action)).text, len(server.requests)) == (MOVE, 1)


def reading(count):
    return lambda request: answer(
        MOVE, {"prompt_tokens": count([len(one["content"]) for one in request["messages"]]), "completion_tokens": 9}
    )


def dropping_turns(lengths):
    while sum(lengths) // 4 > 2048:
        del lengths[1]
    return sum(lengths) // 4


async def converse(model):
    for turns in range(1, 14):
        await model.ask([("system", "Play."), *[("user", "You see a wall. " * 75)] * turns], 9)


@pytest.mark.parametrize(
    "count",
    [lambda lengths: min(2048, sum(lengths) // 4), lambda lengths: min(2000, sum(lengths) // 3), dropping_turns],
    ids=["clipped", "clipped at an odd size", "whole turns dropped"],
)
async def test_the_first_prompt_that_the_server_cuts_stops_the_run(server, hosted, count):
    server.respond = reading(count)
    with pytest.raises(RunHaltedError, match="--max-context"):
        await converse(hosted())
    assert len(server.requests) <= 8


@pytest.mark.slow
@pytest.mark.parametrize(
    "count",
    [lambda lengths: sum(lengths) // 6, lambda lengths: sum(lengths) // 2, lambda lengths: 3000],
    ids=["a thrifty tokeniser", "a wasteful one", "a placeholder"],
)
async def test_a_server_that_reads_it_all_is_probed_once_at_most(server, hosted, count):
    server.respond = reading(count)
    await converse(hosted())
    assert 13 <= len(server.requests) <= 14
