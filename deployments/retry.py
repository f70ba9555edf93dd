"""SQLite has one writer, and Prefect answers the others with 503. Their requests are repeated here instead.

The client's own retries are too few when several runs start at once (tests/operations/test_crashes.py), and more of
them would hold a run up for minutes when its server has died.
"""

import asyncio
import random

from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

TRIES = 40


def retrying(app: ASGIApp) -> ASGIApp:
    """A request that met a locked database was rolled back, so it is safe to repeat."""

    async def repeating(scope: Scope, receive: Receive, send: Send, tries: int = TRIES) -> None:
        if scope["type"] != "http":
            return await app(scope, receive, send)
        body, busy = {"type": "http.request", "body": await Request(scope, receive).body()}, False

        def replay() -> Receive:
            unheard = [body]
            return lambda: asyncio.sleep(0, unheard.pop()) if unheard else receive()

        async def answer(message: Message) -> None:
            nonlocal busy
            if not (busy := busy or (message.get("status") == 503 and tries > 1)):
                await send(message)

        try:
            await app(dict(scope), replay(), answer)
        except Exception:  # Starlette raises the error again after it has answered
            if not busy:
                raise
        await asyncio.sleep(random.uniform(0.05, 0.5) if busy else 0)
        return await repeating(scope, replay(), send, tries - 1) if busy else None

    return repeating
