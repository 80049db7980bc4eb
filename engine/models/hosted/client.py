"""Requests to the server, with their cost and their failures."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

from engine.core.cost import hosted_cost
from engine.core.settings import Settings
from envs.errors import BadInputError, BudgetSpentError, RunHaltedError

KEY_VARIABLE = "OPENAI_API_KEY"
_FAILURES_IN_A_ROW = 3


@dataclass(frozen=True)
class HostedReply:
    text: str = ""
    error: str | None = None
    prompt_tokens: int = 0
    output_tokens: int = 0
    estimated: bool = False
    """The server gave no token counts."""


def check_hosted(settings: Settings) -> None:
    if find_spec("openai") is None:
        raise BadInputError('A hosted model needs the openai package. Run `pip install ".[api]"` in the checkout.')
    if not settings.api_base and not os.environ.get(KEY_VARIABLE):
        raise BadInputError(f"Set ${KEY_VARIABLE} for OpenAI's service, or name another server with --api-base.")


class HostedModel:
    """One run's calls to it, with what they have cost and how many have just failed."""

    def __init__(self, name: str, settings: Settings, count_tokens: Callable[[str], int]) -> None:
        self._name, self._settings, self.count_tokens = name, settings, count_tokens
        self.spent = 0.0
        self._failures = 0

    async def ask(self, messages: Sequence[tuple[str, str]], max_tokens: int, temperature: float = 0) -> HostedReply:
        """Messages are roles and texts. A failed call is a reply with an error, until too many come in a row."""
        settings, prompt_tokens = self._settings, self.count_tokens("".join(text for _, text in messages))
        if settings.max_cost and self.spent + hosted_cost(settings, prompt_tokens, max_tokens) > settings.max_cost:
            raise BudgetSpentError(f"Stopped at ${self.spent:.4f}, since the next call could pass --max-cost.")
        reply = await self._complete(messages, max_tokens, temperature, prompt_tokens)
        self.spent += hosted_cost(settings, reply.prompt_tokens, reply.output_tokens)
        self._failures = self._failures + 1 if reply.error else 0
        if self._failures >= _FAILURES_IN_A_ROW:
            raise RunHaltedError(
                f"The hosted {settings.hosted_role} failed {self._failures} times in a row, last with: {reply.error} "
                f"Check --api-base, the model's name and ${KEY_VARIABLE}."
            )
        return reply

    async def _complete(
        self, messages: Sequence[tuple[str, str]], max_tokens: int, temperature: float, prompt_tokens: int
    ) -> HostedReply:
        import openai

        settings, key = self._settings, os.environ.get(KEY_VARIABLE, "").strip()
        # OpenAI has renamed this limit, and most other servers have not.
        limit: dict[str, Any] = {"max_tokens" if settings.api_base else "max_completion_tokens": max_tokens}
        conversation: list[Any] = [{"role": role, "content": text} for role, text in messages]
        try:
            async with openai.AsyncOpenAI(
                base_url=settings.api_base,
                api_key=key or "none",
                timeout=settings.api_timeout,
                max_retries=settings.api_retries,
            ) as client:
                completion = await client.chat.completions.create(
                    model=self._name,
                    messages=conversation,
                    temperature=temperature,
                    **limit,
                )
            text = str(completion.choices[0].message.content or "").strip() if completion.choices else ""
            usage = completion.usage
        # The client passes on a body of the wrong shape as it is, and it then fails here in one of the last three ways.
        except (openai.OpenAIError, AttributeError, TypeError, ValueError) as error:
            return HostedReply(error=_without(key, f"{type(error).__name__}: {error}")[:300])
        text, failure = _without(key, text), None if text else "The reply was empty."
        if usage and usage.prompt_tokens and usage.completion_tokens is not None:
            return HostedReply(text, failure, usage.prompt_tokens, usage.completion_tokens)
        return HostedReply(text, failure, prompt_tokens, self.count_tokens(text), estimated=True)


def _without(key: str, text: str) -> str:
    """A server may quote the key back. A placeholder such as `x`, which local servers take, is no secret."""
    return text.replace(key, "[key]") if len(key) >= 8 else text
