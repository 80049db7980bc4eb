"""The Ray actor through which workers reach the driver, which Ray gives them no way to call."""

import asyncio
from itertools import count


class RayRelay:
    def __init__(self) -> None:
        self._requests: asyncio.Queue[tuple[int, int, bytes]] = asyncio.Queue()
        self._answers: dict[int, asyncio.Future[bytes]] = {}
        self._tickets = count()

    async def ask(self, attempt: int, request: bytes) -> bytes:
        ticket = next(self._tickets)
        answer: asyncio.Future[bytes] = asyncio.get_running_loop().create_future()
        self._answers[ticket] = answer
        self._requests.put_nowait((ticket, attempt, request))
        return await answer

    async def exchange(self, ticket: int | None = None, answer: bytes = b"") -> tuple[int, int, bytes]:
        """Hand in the answer to the last request, and wait for the next."""
        if ticket is not None:
            self._answers.pop(ticket).set_result(answer)
        return await self._requests.get()
