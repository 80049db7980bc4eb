"""The hosted model against servers as they are: their forms of reply, their refusals and their bills."""

import json

import pytest

from engine.core.cost import Bill
from engine.models.hosted.cues import parse_thought_and_action, split_reply
from engine.models.hosted.quirks import REASONING_TOKENS
from engine.models.hosted.replies import read_reply
from envs.errors import BudgetSpentError, RunHaltedError
from envs.protocol import Observation

from fake_server import TRICKLE, answer

SEEN = Observation("leave", "A hall.", ("open door", "wait", "*sigh*"))
MOVE = "Thought: It is shut.\nAction: open door"
DRAFT = "Thought: Hm.\nAction: wait\nNo, that is idle."
MESSAGES = [("system", "Play."), ("user", "A hall.")]


def text_of(content, **more):
    return read_reply(json.dumps(answer(content, **more)[1])).text


@pytest.mark.parametrize(
    "content",
    [
        f"<think>{DRAFT}</think>{MOVE}",
        f"{DRAFT}\n</think>\n\n{MOVE}",
        f"<thought>{DRAFT}</thought>{MOVE}",
        f"[THINK]{DRAFT}[/THINK]{MOVE}",
        f"<seed:think>{DRAFT}</seed:think>{MOVE}",
        f"<|channel>thought\n{DRAFT}<channel|>{MOVE}",
        f"<|channel|>analysis<|message|>{DRAFT}<|end|><|start|>assistant<|channel|>final<|message|>{MOVE}<|return|>",
        f"analysis{DRAFT}assistantfinal{MOVE}",
        f"<think>{DRAFT}</think><answer>{MOVE}</answer>",
        f"{MOVE}\n<think>Was that right?",
        [{"type": "thinking", "thinking": [{"type": "text", "text": DRAFT}]}, {"type": "text", "text": MOVE}],
        f"Certainly! Here goes:\n\n{MOVE}\n\nGood luck.",
        f"```text\r\n{MOVE}\r\n```",
        f"{MOVE}\nObservation: It opens.\nThought: Done.\nAction: wait",
        "**Thought:** It is shut. **Action:** `open door`",
        "1. **thought**: It is shut.\n2. **action: open door**",
        "### Thought:\nIt is shut.\n\n### Action:\n```\nopen door\n```",
        "Thought: It is shut.\nopen door",
        f"The form is:\n```\nThought: <reasoning>\nAction: <command>\n```\n{MOVE}",
        f"Thought: [your thought]\nAction: [one action]\n\n{MOVE}",
        f"The example went like this:\nThought: Hm.\nAction: wait\n\n{MOVE}",
        f"> Thought: Hm.\n> Action: wait\n\n{MOVE}",
        f"I reply in lines, for example: Action: wait\n{MOVE}",
        f"Format:\n```\nThought: Hm.\nAction: wait\n```\nMine:\n```\n{MOVE}\n```",
        f"Here it is in the format that you asked for:\n{MOVE}",
    ],
)
def test_the_move_is_found_whatever_surrounds_it(content):
    assert parse_thought_and_action(text_of(content, reasoning=DRAFT), SEEN) == ("It is shut.", "open door")


@pytest.mark.parametrize(
    ("reply", "move"),
    [
        ("My move is:\nopen door", (None, "open door")),
        ("open door\n\nThat is the way out.", (None, "open door")),
        ("Action: *sigh*", (None, "*sigh*")),
        ("Action: fly\nwait", (None, "fly")),
        ("Action: wait\nThought: Patience.", ("Patience.", "wait")),
        ("Thought: I could wait, or", ("I could wait, or", "")),
    ],
)
def test_a_reply_that_lacks_a_part_is_not_improved_on(reply, move):
    assert parse_thought_and_action(reply, SEEN) == move


def test_a_critics_preamble_and_reasoning_are_no_part_of_its_rationale():
    content = f"<think>{DRAFT}</think>Sure:\n```\nRationale: It is shut.\nAction: open door\n```"
    assert split_reply(text_of(content)) == ("It is shut.", "open door")


def test_an_example_after_the_critics_answer_is_not_its_answer():
    content = "Rationale: It is shut.\nAction: open door\n\nLater, for example:\nAction: wait"
    assert split_reply(text_of(content)) == ("It is shut.", "open door")


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ({"error": {"message": "No funds.", "code": 402}}, "No funds."),
        ({"error": "Unexpected endpoint."}, "Unexpected endpoint."),
        ([{"error": {"message": "No such model."}}], "No such model."),
        ({"choices": [{"message": {"content": "Thought: I"}, "error": {"message": "Lost it."}}]}, "Lost it."),
        ({"choices": None, "base_resp": {"status_msg": "Bad key."}}, "Bad key."),
        (answer(None, refusal="I will not.")[1], "I will not."),
        (answer("", finish="content_filter")[1], "content_filter"),
        (answer("<think>Let me see")[1], "empty"),
        (answer(7)[1], "empty"),
        ({"choices": [None]}, "no chat completion"),
        ({"choices": {"0": 1}}, "no chat completion"),
    ],
)
def test_a_body_without_an_answer_is_a_failure_in_the_servers_words(body, said):
    reply = read_reply(json.dumps(body))
    assert (reply.text, said in reply.error) == ("", True)


@pytest.mark.parametrize(
    ("usage", "output"),
    [
        ({"completion_tokens": 70, "total_tokens": 90, "completion_tokens_details": {"reasoning_tokens": 60}}, 70),
        ({"completion_tokens": 10, "total_tokens": 90, "completion_tokens_details": {"reasoning_tokens": 60}}, 70),
        ({"completion_tokens": 10, "completion_tokens_details": {"reasoning_tokens": 60}}, 70),
        ({"completion_tokens": 10, "total_tokens": 90}, 70),
        ({"total_tokens": 90}, 70),
        ({"completion_tokens": "70", "completion_tokens_details": None}, 70),
    ],
)
def test_reasoning_tokens_count_once_wherever_the_server_puts_them(usage, output):
    reply = read_reply(json.dumps(answer(MOVE, {"prompt_tokens": 20} | usage)[1]))
    assert reply.bill == Bill(20, output)


@pytest.mark.slow
async def test_calls_share_one_connection_until_it_is_closed(server, hosted):
    model = hosted()
    for _ in range(3):
        await model.ask(MESSAGES, 9)
    assert (server.connections, server.hung_up.is_set()) == (1, False)
    await model.server.aclose()
    assert server.hung_up.wait(30)


@pytest.mark.slow
async def test_a_trickle_of_bytes_times_out_and_is_retried(server, hosted):
    server.script = [TRICKLE, TRICKLE]
    assert "APITimeoutError" in (await hosted(api_timeout=0.3).ask(MESSAGES, 9)).error
    assert (await hosted(api_timeout=1, api_retries=1).ask(MESSAGES, 9)).error is None


@pytest.mark.parametrize("usage", [[1], {"prompt_tokens": -5, "completion_tokens": 1}, {"prompt_tokens": 10**30}])
async def test_counts_that_make_no_sense_are_estimated(server, hosted, usage):
    server.script = [answer("12345678", usage, reasoning_content="1234")]
    reply = await hosted().ask(MESSAGES, 9)
    assert (reply.bill, reply.estimated) == (Bill(3, 3), True)


async def test_broken_text_can_be_sent_back(server, hosted):
    model, good = hosted(), json.dumps(answer("caf? au lait")[1]).encode()
    server.script = [answer("half \ud83d"), (200, good.replace(b"?", b"\xe9")), (200, b"<html>Sign in</html>")]
    halved, undecodable, page = [await model.ask(MESSAGES, 9) for _ in range(3)]
    assert (halved.text, undecodable.text) == (r"half \ud83d", "caf\ufffd au lait")
    assert "Sign in" in page.error
    assert (await model.ask([*MESSAGES, ("assistant", halved.text)], 9)).error is None


def choosy(request):
    """Refuses one thing at a time, as OpenAI's first reasoning models did."""
    if request["messages"][0]["role"] == "system":
        return 400, {"error": {"message": "Unsupported value.", "param": "messages[0].role"}}
    if "max_tokens" in request:
        return 400, {"error": {"message": "Unsupported parameter.", "param": "max_tokens"}}
    if "temperature" in request:
        return 200, {"error": {"message": "invalid temperature: only 1 is allowed"}}
    return answer(MOVE) if request["max_completion_tokens"] > 500 else answer(None, finish="length")


async def test_a_choosy_server_is_learnt_once_and_the_user_is_told(server, hosted):
    server.respond, model = choosy, hosted()
    first, second = await model.ask(MESSAGES, 9), await model.ask(MESSAGES, 9)
    assert (first.text, first.bill, second.bill, len(server.requests)) == (MOVE, Bill(2000, 20), Bill(1000, 10), 6)
    assert server.requests[-1] == {
        "model": "m",
        "messages": [{"role": "user", "content": "Play.\n\nA hall."}],
        "max_completion_tokens": 9 + REASONING_TOKENS,
    }
    assert len(model.server.notices) == 3


@pytest.mark.parametrize(
    ("status", "words"),
    [
        (400, "Developer instruction is not enabled for this model"),
        (400, "Conversation roles must alternate user/assistant/user/assistant/..."),
        (500, "System role not supported"),
    ],
)
async def test_a_system_role_is_refused_in_many_words(server, hosted, status, words):
    server.script = [(status, {"error": {"message": words}})]
    assert (await hosted().ask(MESSAGES, 9)).error is None
    assert [message["role"] for message in server.requests[-1]["messages"]] == ["user"]


async def test_a_change_that_did_not_help_is_forgotten(server, hosted):
    model, server.script = hosted(), [(503, {"error": "The temperature in the rack is too high."})] * 2
    assert (await model.ask(MESSAGES, 9)).error
    await model.ask(MESSAGES, 9)
    assert (server.requests[-1]["temperature"], model.server.notices) == (0, set())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("reply", "fix"),
    [
        (answer(None, finish="length", reasoning="First"), "--thought-tokens"),
        ((400, {"error": "'max_tokens' is too large: the maximum context length is 8."}), "--max-context"),
        ((429, {"error": "Slow down."}), "--batch"),
        ((429, {"error": "You are past your quota."}), "account"),
        ((404, {"error": "Who?"}), "--api-base"),
    ],
)
async def test_giving_up_names_the_option_that_helps(server, hosted, reply, fix):
    server.respond, model = lambda request: reply, hosted()
    await model.ask(MESSAGES, 9)
    await model.ask(MESSAGES, 9)
    with pytest.raises(RunHaltedError, match=fix):
        await model.ask(MESSAGES, 9)
    assert all("max_tokens" in request for request in server.requests)


async def test_the_budget_allows_for_reasoning_that_ignores_the_limit(server, hosted):
    server.respond = lambda request: answer(MOVE, {"prompt_tokens": 1, "completion_tokens": 5, "total_tokens": 401})
    model = hosted(input_price=0, output_price=1000, max_cost=1)
    with pytest.raises(BudgetSpentError):
        for _ in range(3):
            await model.ask(MESSAGES, 9)
    assert model.server.budget.bills["actor"] == Bill(2, 800)
