"""An OpenAI-compatible endpoint. Only the environment names it, so a run's parameters cannot send its key elsewhere."""

import hashlib
import os
import re
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import httpx

from ralfit.config.evaluation import JudgeConfig
from ralfit.errors import InputError, RalfitError
from ralfit.progress import progress

URL, KEY = "RALFIT_JUDGE_URL", "RALFIT_JUDGE_KEY"
FIRST_WAIT, LONGEST_WAIT = 1.0, 60.0


def address() -> httpx.URL:
    try:
        url = httpx.URL(os.environ.get(URL, "").strip())
    except httpx.InvalidURL:
        url = httpx.URL()
    if url.scheme not in ("http", "https") or not url.host:
        raise InputError(f"set {URL} to the judge's endpoint, such as http://localhost:8000/v1")
    return url


def identity() -> str:
    """Tells endpoints apart in a key, and holds no secret."""
    url = address()
    return hashlib.sha256(f"{url.host} {url.port} {url.path.rstrip('/')}".encode()).hexdigest()


def headers() -> dict[str, str]:
    key = os.environ.get(KEY, "").strip()
    if not re.fullmatch(r"[!-~]*", key):  # httpx would quote the key in its error
        raise InputError(f"{KEY} holds a character that no key has")
    return {"Authorization": f"Bearer {key}"} if key else {}


class Endpoint:
    def __init__(self, config: JudgeConfig) -> None:
        self.config = config
        self._pacing, self._next_turn = threading.Lock(), 0.0
        self._stopped = threading.Event()
        self._failure: RalfitError | None = None

    def replies(self, model: str, prompts: Sequence[str]) -> list[str]:
        """The first request that fails for good ends them all."""
        client = httpx.Client(
            base_url=address(), headers=headers(), timeout=self.config.timeout, follow_redirects=False
        )
        replies: list[str] = []
        with client, ThreadPoolExecutor(self.config.concurrency) as pool:
            try:
                for reply in pool.map(lambda prompt: self._reply(client, model, prompt), prompts):
                    if self._failure:
                        raise self._failure
                    replies.append(reply)
                    progress(len(replies), len(prompts))
            finally:
                self._stopped.set()
                pool.shutdown(cancel_futures=True)
        return replies

    def _reply(self, client: httpx.Client, model: str, prompt: str) -> str:
        chat = self.config.kind == "chat"
        body = {"messages": [{"role": "user", "content": prompt}]} if chat else {"prompt": prompt}
        request = body | {"model": model, "temperature": 0, "max_tokens": 8 if chat else 1}
        try:
            response = self._post(client, "chat/completions" if chat else "completions", request)
            return _text(response, chat) if response else ""
        except RalfitError as error:
            self._failure = self._failure or error
            self._stopped.set()
            return ""

    def _post(self, client: httpx.Client, path: str, request: dict[str, Any]) -> httpx.Response | None:
        """None once stopped. No error quotes a reply, since servers echo a key that they reject."""
        wait = 0.0
        for attempt in range(self.config.retries + 1):
            if self._stopped.wait(wait) or self._stopped.wait(self._until_turn()):
                return None
            wait = min(FIRST_WAIT * 2**attempt, LONGEST_WAIT)
            try:
                response = client.post(path, json=request)
            except httpx.RequestError as error:
                problem = type(error).__name__
                continue
            if response.is_success:
                return response
            problem = f"HTTP {response.status_code}"
            if response.status_code not in (408, 429) and not response.is_server_error:
                raise InputError(f"the judge's endpoint gave {problem}; check {URL}, {KEY} and the model's name")
            if re.fullmatch(r"[0-9]+(\.[0-9]+)?", asked := response.headers.get("Retry-After", "")):
                wait = min(float(asked), LONGEST_WAIT)
        raise RalfitError(f"the judge's endpoint gave {problem}, and {self.config.retries} retries did not help")

    def _until_turn(self) -> float:
        with self._pacing:
            now = time.monotonic()
            turn = max(now, self._next_turn)
            self._next_turn = turn + 60 / self.config.requests_per_minute
        return turn - now


def _text(response: httpx.Response, chat: bool) -> str:
    try:
        choice = response.json()["choices"][0]
        return str((choice["message"]["content"] if chat else choice["text"]) or "")
    except (ValueError, LookupError, TypeError):
        raise RalfitError("the judge's endpoint did not reply in OpenAI's format") from None
