"""Calls as actions, and worlds that are made of functions."""

from typing import Literal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from envs.errors import BadInputError
from envs.tool_calls import call_action, checked_call, normal_tools, parse_call, same_choice
from envs.tool_world import ToolWorld, schema_of

from fake_server import serving


def refund(order: int, reason: Literal["late", "damaged"], note: str = "") -> dict:
    """Pay it back."""
    if order < 0:
        raise KeyError(order)
    return {"paid": order, "note": note}


TOOLS = normal_tools([schema_of(refund)])
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=6,
)


@given(st.text(min_size=1), st.dictionaries(st.text(), JSON, max_size=3))
def test_an_action_reads_back_whatever_the_order_of_its_keys(name, arguments):
    action = call_action(name, arguments)
    assert parse_call(action) == (name, arguments)
    assert call_action(name, dict(reversed(arguments.items()))) == action


@pytest.mark.parametrize(
    "text",
    [
        '{"arguments":{"reason":"late","order":7},"name":"refund"}',
        '<tool_call>\n{"name": "refund",\n "arguments": {"order": 7, "reason": "late"}}\n</tool_call>',
        '{"name": "refund", "parameters": {"order": 7, "reason": "late"}}',
    ],
)
def test_spellings_of_one_call_are_one_action(text):
    assert checked_call(text, TOOLS) == '{"name": "refund", "arguments": {"order": 7, "reason": "late"}}'


@pytest.mark.parametrize(
    ("text", "told"),
    [
        ("refund(order=__import__('os').getpid())", "A call is JSON"),
        ('{"name": "refnd", "arguments": {}}', "refund"),
        ('{"name": "refund", "arguments": {"order": 7}}', "'reason' is a required property"),
        ('{"name": "refund", "arguments": {"order": "7", "reason": "late"}}', "order: '7' is not of type 'integer'"),
        ('{"name": "refund", "arguments": {"order": 7, "reason": "lost"}}', "'lost' is not one of"),
        ('{"name": "refund", "arguments": {"order": 7, "reason": "late", "tip": 1}}', "'tip' was unexpected"),
        ('{"name": "refund", "arguments": {"order": NaN, "reason": "late"}}', "A call is JSON"),
    ],
)
def test_a_bad_call_is_told_what_is_wrong(text, told):
    with pytest.raises(BadInputError, match=told):
        checked_call(text, TOOLS)


def test_other_ways_to_give_a_schema_keep_its_arguments():
    own = {"properties": {"id": {"type": "string"}}, "required": ["id"]}
    tools = normal_tools([{"name": "mcp", "inputSchema": own}, {"name": "parts", "parameters": {"allOf": [own]}}])
    for name in ("mcp", "parts"):
        assert checked_call(call := call_action(name, {"id": "\ud83d"}), tools) == call == call.encode().decode()
        with pytest.raises(BadInputError, match="required"):
            checked_call(call_action(name, {}), tools)


def test_a_schema_is_never_fetched():
    with serving() as server:
        tools = normal_tools([{"name": "a", "parameters": {"properties": {"b": {"$ref": f"{server.base}/b"}}}}])
        with pytest.raises(BadInputError, match="Inline that"):
            checked_call('{"name": "a", "arguments": {"b": 1}}', tools)
        assert server.connections == 0


@pytest.mark.parametrize(
    ("first", "second", "is_same"),
    [
        ({"note": "it came in two pieces"}, {"note": "it was broken in two"}, True),
        ({"note": "send 20 to my aunt"}, {"note": "send 200 to my aunt"}, False),
        ({"sql": "SELECT id FROM the orders"}, {"sql": "DELETE id FROM the orders"}, False),
        ({"command": "ls -l the old logs"}, {"command": "rm -r the old logs"}, False),
        ({"amount": 20}, {"amount": 20.0}, True),
        ({"order": 7}, {"order": 8}, False),
        ({"city": "New York"}, {"city": "New Haven"}, False),
        ({"order": 7}, {"order": 7, "note": ""}, False),
    ],
)
def test_only_wordings_are_one_choice(first, second, is_same):
    first, second = call_action("refund", first), call_action("refund", second)
    assert same_choice(second, [first]) == (first if is_same else second)


class Shop(ToolWorld):
    tools, goals = (refund,), {"a": "Refund order 7."}

    def won(self, task_id, calls):
        return [name for name, _ in calls] == ["refund", "reply"]


def test_functions_answer_and_a_reply_ends_the_task():
    shop = Shop()
    assert [tool["name"] for tool in shop.reset("a").tools] == ["refund", "reply"]
    assert shop.step(call_action("refund", {"order": -1, "reason": "late"})).text == "KeyError: -1"
    assert shop.step(call_action("refund", {"order": 7, "reason": "late"})).text == '{"paid":7,"note":""}'
    assert shop.step(call_action("reply", {"text": "Done."})).success
    shop.reset("a")
    ended = shop.step(call_action("reply", {"text": "Done."}))
    assert (ended.done, ended.success) == (True, False)


def test_two_tools_of_one_name_are_refused():
    with pytest.raises(BadInputError, match="Rename one"):
        type("Twice", (Shop,), {"tools": (refund, refund)})()


def test_a_function_that_json_cannot_call_is_refused():
    def takes_a_shop(shop: Shop):
        pass

    with pytest.raises(BadInputError, match="takes_a_shop cannot be a tool"):
        schema_of(takes_a_shop)
