"""The HTTP side of a hosted model. Importing this brings in the openai package, which is slow."""

import asyncio
import json
from collections.abc import Callable
from typing import Any

import httpx2
import openai

from engine.models.hosted.rate_limit import named_wait
from engine.models.hosted.replies import Failure, HostedReply

_GATEWAY_TIMEOUTS = (504, 524)
_NEVER_SENT = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.PoolTimeout, httpx2.LocalProtocolError)


class Connection:
    """One client, whose sockets serve call after call. It belongs to the event loop that first uses it."""

    def __init__(self, address: str | None, key: str, timeout: float) -> None:
        client = _DeadlineClient(timeout=timeout)
        self._client = openai.AsyncOpenAI(
            base_url=address, api_key=key or "none", timeout=timeout, max_retries=0, http_client=client
        )

    async def send(self, url: str, body: dict[str, Any] | None, read: Callable[[str], HostedReply]) -> HostedReply:
        """One attempt at a POST or, with no body, a GET. A failure is a reply with an error."""
        try:
            if body is None:
                response = await self._client.get(url, cast_to=httpx2.Response)
            else:
                response = await self._client.post(url, cast_to=httpx2.Response, body=body)
        except openai.APIStatusError as error:
            return _refusal(error)
        except openai.APIConnectionError as error:
            failure = Failure.PASSING if isinstance(error.__cause__, _NEVER_SENT) else Failure.UNANSWERED
            return HostedReply(error=f"{type(error).__name__}: {error}", failure=failure)
        # A key that no header can hold is a ValueError.
        except (openai.OpenAIError, ValueError) as error:
            return HostedReply(error=f"{type(error).__name__}: {error}")
        return read(response.text)

    async def close(self) -> None:
        await self._client.close()


def _refusal(error: openai.APIStatusError) -> HostedReply:
    # The error's own text leaves out all of the body but its message, such as which parameter was refused.
    status, said = error.status_code, json.dumps(error.body, ensure_ascii=False)
    wait, failure = named_wait(error.response.headers, said), None
    # OpenAI also answers 429 when the account is empty, or when one request is past the limit, and no wait mends those.
    if status == 429 and "insufficient_quota" not in said and "Request too large" not in said:
        failure = Failure.RATE_LIMITED
    elif status in _GATEWAY_TIMEOUTS:
        failure = Failure.UNANSWERED
    elif status in (408, 409) or status >= 500:
        failure = Failure.PASSING
    return HostedReply(error=f"{type(error).__name__} {status}: {said}", failure=failure, wait=wait, status=status)


class _DeadlineClient(openai.DefaultAsyncHttpxClient):
    """Gives each attempt its time-out in all. httpx times each read apart, which a trickle of bytes never trips."""

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        options["stream"] = False
        try:
            async with asyncio.timeout(self.timeout.read):
                return await super().send(request, **options)
        except TimeoutError:
            raise httpx2.ReadTimeout("The attempt took too long.", request=request) from None
