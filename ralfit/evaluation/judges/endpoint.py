"""An OpenAI-compatible endpoint. Only the environment names it, so a run's parameters cannot send its key elsewhere."""

import os
import re
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from threading import Event, Lock
from typing import Any, Literal
from urllib.parse import urlsplit

from ralfit.config.evaluation import JudgeConfig
from ralfit.data.prompts import Turn
from ralfit.errors import InputError, RalfitError
from ralfit.progress import progress

REASONING_TOKENS = 4096  # a reasoning model thinks within its limit before it writes a word


class Endpoint:
    """`config` holds the limits on requests. The address and the key are RALFIT_<role>_URL and RALFIT_<role>_KEY."""

    def __init__(self, config: JudgeConfig, role: Literal["JUDGE", "ENDPOINT"] = "JUDGE") -> None:
        self.config, self.names = config, (f"RALFIT_{role}_URL", f"RALFIT_{role}_KEY")
        self.url, self.key = (os.environ.get(name, "").strip() for name in self.names)
        if not re.fullmatch(r"https?://[^\s/]+\S*", self.url):
            raise InputError(f"set {self.names[0]} to the endpoint's address, such as http://localhost:8000/v1")
        if not re.fullmatch(r"[!-~]*", self.key):  # the client would quote the key in its error
            raise InputError(f"{self.names[1]} holds a character that no key has")
        self._pacing, self._next_turn, self._stopped = Lock(), 0.0, Event()

    @property
    def place(self) -> str:
        """Tells endpoints apart, and holds no password."""
        parts = urlsplit(self.url)
        return parts.netloc.rpartition("@")[2] + parts.path.rstrip("/")

    def complete(self, model: str, prompts: Sequence[str]) -> list[str]:
        """The next token after each prompt."""

        def reply(client: Any, prompt: str) -> str:
            return client.completions.create(model=model, prompt=prompt, temperature=0, max_tokens=1).choices[0].text

        return self._replies(reply, prompts)

    def chat(self, model: str, conversations: Sequence[Sequence[Turn]], max_tokens: int) -> list[str]:
        """Greedy answers, without any thinking that precedes them."""
        from openai import BadRequestError

        usual = settings = {"temperature": 0, "max_tokens": max_tokens}

        def reply(client: Any, turns: Sequence[Turn]) -> str:
            nonlocal settings
            messages, tried = [{"role": role, "content": text} for role, text in turns], settings
            try:
                answer = client.chat.completions.create(model=model, messages=messages, **tried)
            except BadRequestError:
                if tried is not usual:
                    raise
                settings = {"max_completion_tokens": REASONING_TOKENS}  # reasoning models refuse the usual two
                return reply(client, turns)
            return (answer.choices[0].message.content or "").rpartition("</think>")[2].strip()

        return self._replies(reply, conversations)

    def _replies[T](self, reply: Callable[[Any, T], str], requests: Sequence[T]) -> list[str]:
        """The first request that fails for good ends them all. No error quotes a reply: servers echo a bad key."""
        import openai

        options, replies = self.config, list[str]()
        http = openai.DefaultHttpxClient(follow_redirects=False, event_hooks={"request": [self._wait_for_turn]})
        client = openai.OpenAI(
            base_url=self.url,
            api_key=self.key or "none",
            timeout=options.timeout,
            max_retries=options.retries,
            http_client=http,
        )
        failures: list[Exception] = []

        def attempt(request: T) -> str:
            """A worker takes its next request before the main thread hears of a failure, so it must stop itself."""
            if not failures:
                try:
                    return reply(client, request)
                except Exception as error:
                    failures.append(error)
                    self._stopped.set()
            raise failures[0]

        with client, ThreadPoolExecutor(options.concurrency) as pool:
            try:
                for text in pool.map(attempt, requests):
                    replies.append(text)
                    progress(len(replies), len(requests))
            except openai.APIError as error:
                status = error.status_code if isinstance(error, openai.APIStatusError) else None
                problem = f"the endpoint gave {f'HTTP {status}' if status else type(error).__name__}"
                if status and status < 500 and status not in (408, 429):
                    raise InputError(f"{problem}; check {', '.join(self.names)} and the model's name") from None
                raise RalfitError(f"{problem}, and {options.retries} retries did not help") from None
            except (AttributeError, LookupError, TypeError, ValueError):
                raise RalfitError("the endpoint did not reply in OpenAI's format") from None
            finally:
                self._stopped.set()
                pool.shutdown(cancel_futures=True)
        return replies

    def _wait_for_turn(self, request: object) -> None:
        with self._pacing:
            now = time.monotonic()
            turn = max(now, self._next_turn)
            self._next_turn = turn + 60 / self.config.requests_per_minute
        if self._stopped.wait(turn - now):
            raise RalfitError("another request has failed")
