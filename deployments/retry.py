"""SQLite has one writer, and Prefect answers the others with 503. Their requests are replayed here instead."""

import asyncio
import random
from typing import Any

from ralfit.deployments.guard import App

TRIES = 40


def retrying(app: App) -> App:
    """A request that met a locked database was rolled back, so it is safe to repeat."""

    async def repeating(scope: Any, receive: Any, send: Any) -> None:
        if scope["type"] != "http":
            return await app(scope, receive, send)
        heard: list[Any] = []
        for tries_left in reversed(range(TRIES)):
            replay, busy = iter(heard[:]), False

            async def listen(replay: Any = replay) -> Any:
                if (message := next(replay, None)) is None:
                    heard.append(message := await receive())
                return message

            async def answer(message: Any, last: bool = not tries_left) -> None:
                nonlocal busy
                busy = busy or (message.get("status") == 503 and not last)
                if not busy:
                    await send(message)

            try:
                await app(dict(scope), listen, answer)
            except Exception:  # Starlette raises the error again after it has answered
                if not busy:
                    raise
            if not busy:
                break
            await asyncio.sleep(random.uniform(0.05, 0.5))
        return None

    return repeating
