"""The HTTP side of a hosted model. Importing this brings in the openai package, which is optional and slow."""

import asyncio
import json
from typing import Any

import httpx2
import openai

from engine.core.settings import HostedSettings
from engine.models.hosted.replies import HostedReply, read_reply


class Connection:
    """One client, whose sockets serve call after call. It belongs to the event loop that first uses it."""

    def __init__(self, settings: HostedSettings, key: str) -> None:
        self._client = openai.AsyncOpenAI(
            base_url=settings.api_base,
            api_key=key or "none",
            timeout=settings.api_timeout,
            max_retries=settings.api_retries,
            http_client=_DeadlineClient(timeout=settings.api_timeout),
        )

    async def complete(self, request: dict[str, Any]) -> HostedReply:
        """The answer to a chat request, after any retries. A failure is a reply with an error."""
        try:
            response = await self._client.chat.completions.with_raw_response.create(**request)
        except openai.APIStatusError as error:
            # The error's own text leaves out all of the body but its message, such as which parameter was refused.
            said = json.dumps(error.body, ensure_ascii=False)
            return HostedReply(error=f"{type(error).__name__} {error.status_code}: {said}")
        # A key that no header can hold is a ValueError.
        except (openai.OpenAIError, ValueError) as error:
            return HostedReply(error=f"{type(error).__name__}: {error}")
        return read_reply(response.text)

    async def close(self) -> None:
        await self._client.close()


class _DeadlineClient(openai.DefaultAsyncHttpxClient):
    """Gives each attempt its time-out in all. httpx times each read apart, which a trickle of bytes never trips."""

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        options["stream"] = False
        try:
            async with asyncio.timeout(self.timeout.read):
                return await super().send(request, **options)
        except TimeoutError:
            raise httpx2.ReadTimeout("The attempt took too long.", request=request) from None
