"""An OpenAI-compatible endpoint. Only the environment names it, so a run's parameters cannot send its key elsewhere."""

import os
import re
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from threading import Event, Lock
from urllib.parse import urlsplit

from ralfit.config.evaluation import JudgeConfig
from ralfit.errors import InputError, RalfitError
from ralfit.progress import progress

URL, KEY = "RALFIT_JUDGE_URL", "RALFIT_JUDGE_KEY"


class Endpoint:
    def __init__(self, config: JudgeConfig) -> None:
        self.config, self.url, self.key = config, os.environ.get(URL, "").strip(), os.environ.get(KEY, "").strip()
        if not re.fullmatch(r"https?://[^\s/]+\S*", self.url):
            raise InputError(f"set {URL} to the judge's endpoint, such as http://localhost:8000/v1")
        if not re.fullmatch(r"[!-~]*", self.key):  # the client would quote the key in its error
            raise InputError(f"{KEY} holds a character that no key has")
        self._pacing, self._next_turn, self._stopped = Lock(), 0.0, Event()

    @property
    def place(self) -> str:
        """Tells endpoints apart, and holds no password."""
        parts = urlsplit(self.url)
        return parts.netloc.rpartition("@")[2] + parts.path.rstrip("/")

    def replies(self, model: str, prompts: Sequence[str]) -> list[str]:
        """The first request that fails for good ends them all. No error quotes a reply: servers echo a bad key."""
        import openai

        options = self.config
        http = openai.DefaultHttpxClient(follow_redirects=False, event_hooks={"request": [self._wait_for_turn]})
        client = openai.OpenAI(
            base_url=self.url,
            api_key=self.key or "none",
            timeout=options.timeout,
            max_retries=options.retries,
            http_client=http,
        )

        def reply(prompt: str) -> str:
            if options.kind != "chat":
                return (
                    client.completions.create(model=model, prompt=prompt, temperature=0, max_tokens=1).choices[0].text
                )
            answer = client.chat.completions.create(
                model=model, messages=[{"role": "user", "content": prompt}], temperature=0, max_tokens=8
            )
            return answer.choices[0].message.content or ""

        replies: list[str] = []
        with client, ThreadPoolExecutor(options.concurrency) as pool:
            try:
                for text in pool.map(reply, prompts):
                    replies.append(text)
                    progress(len(replies), len(prompts))
            except openai.APIError as error:
                status = error.status_code if isinstance(error, openai.APIStatusError) else None
                problem = f"the endpoint gave {f'HTTP {status}' if status else type(error).__name__}"
                if status and status < 500 and status not in (408, 429):
                    raise InputError(f"{problem}; check {URL}, {KEY} and the model's name") from None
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
