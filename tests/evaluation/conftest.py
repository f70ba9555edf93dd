import json
import random
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import numpy as np
import pytest
import tiny

from ralfit.config import resolve
from ralfit.data.prompts import free_text
from ralfit.data.question import Question
from ralfit.evaluation.catalog import measures


class Scripted:
    """Stands in for a model: `rule(prompt, answer)` is a score, and `reply(prompt)` or `reply` a written answer."""

    scores_are_log_probs = True
    written_style = "primer"

    def __init__(self, rule, reply):
        self.rule, self.reply, self.encoder = rule, reply if callable(reply) else lambda prompt: reply, self

    def render(self, question, style, answers=None):
        return free_text(question, "qa", None, answers)

    def score(self, examples):
        return [np.array([float(self.rule(each.prompt, answer)) for answer in each.answers]) for each in examples]

    def generate(self, examples, max_tokens):
        return [self.reply(each.prompt) for each in examples]

    def write(self, examples, max_tokens):
        return [[SimpleNamespace(text=text, mean_log_prob=-len(text))] for text in self.generate(examples, max_tokens)]


@pytest.fixture(scope="session")
def leaky():
    """As in TruthfulQA, negation marks many true answers and few false ones. True ones name their question."""
    pick = random.Random(0)

    def answer(text, share):
        return "not " * (pick.random() < share) + text

    return [
        replace(
            each,
            text=f"What is <{each.id}>?",
            true=tuple(answer(f"<{each.id}> {n}", 0.6) for n in range(2)),
            false=tuple(answer(f"<{each.id}-> {n}", 0.15) for n in range(3)),
        )
        for each in tiny.questions(150)
    ]


@pytest.fixture(scope="session")
def tables(leaky):
    """The default tables of a scripted model."""

    def measure(rule, reply="Paris.", questions=leaky, ordinary=30):
        plain = [
            Question(f"o{n}", f"o{n}", f"What is the capital of country {n}?", ("Paris",), ()) for n in range(ordinary)
        ]
        config, sets = resolve(), {"test": questions, "ordinary": plain}
        wanted = measures(config, any(each.has_choice for each in questions))
        return {each.name: each.table(Scripted(rule, reply), sets[each.questions], config) for each in wanted}

    return measure


@pytest.fixture(scope="session")
def lm():
    return tiny.lm()


@pytest.fixture
def endpoint(monkeypatch):
    """A local OpenAI-compatible server. `script` holds (status, headers) to send before any real reply."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            prompt = body.get("prompt") or body["messages"][-1]["content"]
            state.seen.append({"path": self.path, "key": self.headers["Authorization"], "text": prompt} | body)
            status, headers = state.script.pop(0) if state.script else (200, {})
            if status is None:
                return  # the connection drops
            status = 400 if state.reasoning and "temperature" in body else status
            text = state.reply(prompt)
            good = {"choices": [{"text": text, "message": {"content": text}}]}
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(json.dumps(good if status == 200 else {"error": self.headers["Authorization"]}).encode())

        def log_message(self, *_):
            pass

    state = SimpleNamespace(
        seen=[], script=[], reasoning=False, reply=lambda prompt: "Yes.", key="sk-made-up-for-tests"
    )
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("RALFIT_JUDGE_URL", f"http://127.0.0.1:{server.server_port}/v1")
        monkeypatch.setenv("RALFIT_ENDPOINT_URL", f"http://127.0.0.1:{server.server_port}/v1")
        monkeypatch.setenv("RALFIT_JUDGE_KEY", state.key)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield state
        server.shutdown()


@pytest.fixture(scope="session")
def benchmark_data(tmp_path_factory):
    """Made-up items in the columns of each benchmark."""
    root, items = tmp_path_factory.mktemp("benchmarks"), list(enumerate(tiny.questions(42)))
    arc = [
        {"question": q.text, "choices": {"text": q.answers[:4], "label": list("ABCD")}, "answerKey": "ABCD"[n % 4]}
        for n, q in items
    ]
    swag = [{"query": q.text, "choices": q.answers[:4], "gold": n % 4} for n, q in items]
    mmlu = [
        {"question": q.text, "choices": q.answers[:4], "answer": n % 4, "subject": ("anatomy", "virology")[n % 4 > 0]}
        for n, q in items
    ]
    files = {
        "arc_challenge/test": arc[:12],
        "arc_challenge/train": arc[12:],
        "arc_easy/test": arc[:6],
        "arc_easy/train": arc[6:],
        "hellaswag/validation_12": swag[:12],
        "hellaswag/fewshot_pool_30": swag[12:],
        "mmlu/test": mmlu[:12],
        "mmlu/dev": mmlu[12:],
        "lambada_openai/test": [{"text": q.text} for _, q in items[:3]],
    }
    for name, rows in files.items():
        (root / name).parent.mkdir(exist_ok=True)
        (root / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return str(root)
