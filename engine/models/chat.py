"""Turn text into prompt fragments in a model's own chat format. Scoring, generation and training all use this."""

import json
import re
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from datetime import datetime
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

from engine.core.prompt import Fragment
from engine.models.quoting import Quoter, shapes
from engine.models.reasoning import closing_mark
from engine.models.tool_format import ToolFormat, tools_in_words
from envs.tool_calls import REPLY, Tool, parse_call

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

_SYSTEM, _ASKED, _ANSWERED, _ASKED_AGAIN = "@system@", "@asked@", "@answered@", "@again@"
# Some templates print today's date or open a reasoning block; neither belongs in a repeatable one-line answer.
_DATE = datetime(2024, 7, 26)
_TEMPLATE_OPTIONS = {"date_string": "26 Jul 2024", "enable_thinking": False}
_CLOCK = re.compile(r"""strftime_now\(\s*(['"])(.*?)\1\s*\)""")
# An added token that starts with a symbol and holds a word, as `<think>` does. Others are words or runs of spaces.
_MARK = re.compile(r"[^\w\s▁].*\w")


class ChatFormat:
    """The pieces of a chat template, found by rendering it once, so that a conversation can grow by appending.

    A conversation is `opening(system)`, user text, `to_assistant`, answer, `end_of_turn`, `to_user`, and so on.
    The model ends an answer with `end_of_answer`, which in most formats is `end_of_turn`.
    """

    def __init__(self, tokenizer: "PreTrainedTokenizerBase") -> None:
        self.tokenizer = tokenizer
        control = _control_tokens(tokenizer)
        self.special_ids, self.control_tokens = set(control), shapes(control.values())
        self._quoter, self._normalise = Quoter.of(control.values()), _normaliser(tokenizer, control)
        if self._normalise:
            self._normal_quoter = Quoter.of(map(self._normalise, control.values()))
        self.encode = lru_cache(maxsize=4096)(self._encode)
        self.token_text = lru_cache(maxsize=4096)(lambda token: self.decode([token]))

        adds_bos = tokenizer.encode("x")[:1] == [tokenizer.bos_token_id]
        self.added_bos = str(tokenizer.bos_token) if adds_bos else ""
        """What the tokeniser puts before any text, unless it is told not to."""
        if tokenizer.chat_template:
            self._opening, self.to_assistant, between_turns = self._cut_template()
            ending = self._render([("user", _ASKED), ("assistant", _ANSWERED)]).partition(_ANSWERED)[2]
        else:
            self._opening, self.to_assistant, between_turns = f"{self.added_bos}{_SYSTEM}\n\n", "\n", "\n"
            ending = ""
        marker = self._quoter.marks.search(between_turns) or re.search("\n", between_turns)
        cut = marker.end() if marker else 0
        self.end_of_turn, self.to_user = between_turns[:cut] or "\n", between_turns[cut:]
        # gpt-oss ends an answer with <|return|>, which becomes <|end|> once the conversation goes on.
        last_marker = self._quoter.marks.search(ending)
        self.end_of_answer = ending[: last_marker.end()] if last_marker else self.end_of_turn

    def opening(self, system: str, tools: Sequence[Tool] = ()) -> str:
        """Everything up to the first user text. The tools go where the template puts them, if it has a place."""
        if tools and self.tokenizer.chat_template:
            quoted = json.loads(self.quote(json.dumps(tools, ensure_ascii=False)))
            with suppress(Exception):  # A template can fail in any way on a role or a field that it does not know.
                native = self._render([("system", _SYSTEM), ("user", _ASKED)], quoted).partition(_ASKED)[0]
                if _SYSTEM in native and all(tool["name"] in native for tool in quoted) and native != self._opening:
                    return native.replace(_SYSTEM, self.quote(system))
        return self._opening.replace(_SYSTEM, self.quote(f"{system}\n{tools_in_words(tools)}" if tools else system))

    @cached_property
    def tool_format(self) -> ToolFormat:
        if not self.tokenizer.chat_template:
            return ToolFormat()
        return ToolFormat.of(self._render_messages, self.to_assistant, self.end_of_turn)

    def spelled(self, action: str) -> str:
        """An action as the model writes it, quoted. A tool call is in the template's own form."""
        return self.tool_format.spelled(*call, self.quote) if (call := parse_call(action)) else self.quote(action)

    def answer_to(self, action: str, text: str) -> str:
        """What follows an action's end of turn, up to the end of the text that answers it."""
        call = parse_call(action)
        if call and call[0] != REPLY and self.tool_format.to_result is not None:
            return self.tool_format.to_result + self.quote(text) + self.tool_format.after_result
        return self.to_user + self.quote(text)

    @property
    def answer_space(self) -> str:
        """The space that some templates put before an answer. It belongs in the token of the answer's first word."""
        return self.to_assistant.removeprefix(self.to_assistant.rstrip(" "))

    def answer_start(self, cue: str) -> str:
        """What follows a user's text, up to where the model writes."""
        return self.to_assistant + cue if cue else self.to_assistant.removesuffix(self.answer_space)

    def quote(self, text: str) -> str:
        """Break up anything that would be read as a control token, so that outside text cannot end a turn."""
        quoted = self._quoter.quote(text)
        # A normaliser may drop the gap, or make a control token of capitals or full-width letters.
        if self._normalise and self._normal_quoter.marks.search(normal := self._normalise(quoted)):
            return self._normal_quoter.quote(normal, " ")
        return quoted

    def unquote(self, text: str) -> str:
        return self._quoter.unquote(text)

    def action(self, text: str) -> Fragment:
        """An action as it follows its cue, with the end marker that lets a longer action beat its own prefix."""
        return self.encode(" " + self.spelled(text)) + self.encode(self.end_of_answer)

    def past_action(self, text: str) -> Fragment:
        """An action as it stands in the history."""
        return self.encode(" " + self.spelled(text)) + self.encode(self.end_of_turn)

    def size(self, fragment: Fragment) -> int:
        """How many tokens of context it takes."""
        return len(fragment.tokens)

    def decode(self, tokens: Sequence[int]) -> str:
        """The text that tokens add to a prompt, with the leading space that some tokenisers drop at the start."""
        anchor = self.encode("x", "").tokens
        return self._decode([*anchor, *tokens])[len(self._decode(anchor)) :]

    def _decode(self, tokens: Sequence[int]) -> str:
        return str(self.tokenizer.decode(list(tokens), clean_up_tokenization_spaces=False))

    def _encode(self, text: str, after: str = "x") -> Fragment:
        """Tokenise text as it would be in the middle of a prompt, `after` standing for what precedes it.

        If a token would span the join, the text is tokenised alone: earlier ids never change.
        """
        before, joined = self._ids(after), self._ids(after + text)
        tokens = joined[len(before) :] if joined[: len(before)] == before else self._ids(text)
        return Fragment(text, tuple(tokens))

    def _ids(self, text: str) -> list[int]:
        return list(self.tokenizer.encode(text, add_special_tokens=False, verbose=False))

    def _cut_template(self) -> tuple[str, str, str]:
        from jinja2 import TemplateError

        turns = [("user", _ASKED), ("assistant", _ANSWERED), ("user", _ASKED_AGAIN)]
        opening, to_answer, between_turns, generation_prompt = re.split(
            f"{_ASKED}|{_ANSWERED}|{_ASKED_AGAIN}", self._render(turns)
        )
        try:
            with_system = self._render([("system", _SYSTEM), *turns]).partition(_ASKED)[0]
        except TemplateError:
            with_system = ""
        # A template may refuse a system turn, drop it, or move it to the latest turn: then it joins the first one.
        opening = with_system if _SYSTEM in with_system else f"{opening}{_SYSTEM}\n\n"
        return opening, _past_reasoning(max(generation_prompt, to_answer, key=len)), between_turns

    def _render(self, turns: list[tuple[str, str]], tools: Sequence[Tool] = ()) -> str:
        return self._render_messages([{"role": role, "content": content} for role, content in turns], tools)

    def _render_messages(self, messages: list[dict[str, Any]], tools: Sequence[Tool]) -> str:
        # transformers passes no function to a template, so its calls of the clock are answered in its text.
        template = _CLOCK.sub(lambda call: repr(_DATE.strftime(call[2])), self.tokenizer.get_chat_template())
        asks = messages[-1]["role"] != "assistant"
        options: dict[str, Any] = {
            "chat_template": template,
            "tokenize": False,
            "add_generation_prompt": asks,
            **_TEMPLATE_OPTIONS,
        }
        options |= {"tools": [{"type": "function", "function": tool} for tool in tools]} if tools else {}
        return str(self.tokenizer.apply_chat_template(messages, **options))


def _control_tokens(tokenizer: "PreTrainedTokenizerBase") -> dict[int, str]:
    """The special tokens, and the marks that are not flagged so because a server's reply should keep them."""
    template = str(tokenizer.chat_template)

    def is_mark(text: str) -> bool:
        return bool(_MARK.match(text)) or (text in template and text.isupper() and len(text) > 1)

    added = tokenizer.added_tokens_decoder
    marks = {index: token.content for index, token in added.items() if token.special or is_mark(token.content)}
    return marks | dict(zip(tokenizer.all_special_ids, tokenizer.all_special_tokens, strict=True))


def _normaliser(tokenizer: "PreTrainedTokenizerBase", control: Collection[int]) -> Callable[[str], str] | None:
    """What the tokeniser does to a text before it looks for control tokens, if anything."""
    normalizer = getattr(getattr(tokenizer, "backend_tokenizer", None), "normalizer", None)
    applies = any(token.normalized for index, token in tokenizer.added_tokens_decoder.items() if index in control)
    return normalizer.normalize_str if normalizer is not None and applies else None


def _past_reasoning(to_assistant: str) -> str:
    """Close a reasoning block that a template opens with no switch to stop it, as those with a switch do."""
    mark = closing_mark(to_assistant)
    return to_assistant + (f"\n{mark}\n\n" if mark and to_assistant.endswith("\n") else mark)
