"""Writing answers, against batched `generate` and llama.cpp's server. All stop on the same tokens."""

import shutil
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch

from ralfit.data.prompts import Example
from ralfit.data.question import Question
from ralfit.engine.packing import Tree
from ralfit.model.encoding import Encoder
from ralfit.model.loading import load_encoder
from workloads import Bench, Outcome, Peer, Workload, floor, timed
from workloads.llama_cpp import WEIGHT_TYPES, served

COMPARED_CHARACTERS = 3  # with random weights: nearly every token is then a tie, so answers soon part ways


class Setting(NamedTuple):
    questions: Callable[[Bench], list[Question]]
    style: str
    max_tokens: int
    samples: int = 0  # beside the greedy answer

    def examples(self, bench: Bench, encoder: Encoder) -> list[Example]:
        return [encoder.render(question, self.style, ()) for question in self.questions(bench)]

    def compared(self, bench: Bench, outcome: Outcome) -> Outcome:
        kept = COMPARED_CHARACTERS if bench.random_weights and not self.samples else None
        texts = [text if self.style == "chat" else text.partition("\n")[0] for text in outcome.result]
        return outcome._replace(result=[text.strip()[:kept] for text in texts])


def ours(setting: Setting, bench: Bench) -> Outcome:
    lm = bench.tuner().lm
    examples = setting.examples(bench, lm.encoder)
    outcome = timed(lambda: lm.write(examples, setting.max_tokens, setting.samples))
    texts = [each.text for answers in outcome.result for each in answers[bool(setting.samples) :]]
    work = f"{len(examples)} questions" + f", {1 + setting.samples} answers each" * bool(setting.samples)
    written = zip(lm.encoder.prompts(examples), outcome.result, strict=True)
    least = floor(
        lm.engine.model, [Tree(prompt, tuple(each.tokens for each in answers)) for prompt, answers in written]
    )
    return setting.compared(bench, outcome._replace(result=texts, work=work, floor=least))


def stock(setting: Setting, batch: int, bench: Bench) -> Outcome:
    model, encoder = bench.stock()[0], load_encoder(bench.tuner().config.model)
    examples, write = setting.examples(bench, encoder), stock_writer(model, encoder, setting, batch)
    torch.manual_seed(bench.seed)
    return setting.compared(bench, timed(lambda: write(examples)))


def stock_writer(model: Any, encoder: Encoder, setting: Setting, batch: int) -> Callable[[list[Example]], list[str]]:
    """`batch` counts sequences. Prompts are sorted by length, so that there is little padding."""
    answers, chat = 1 + setting.samples, setting.style == "chat"
    stops = [token for token in range(len(encoder.tokenizer)) if encoder.ends_answer(token, chat)]
    options = {"max_new_tokens": setting.max_tokens, "eos_token_id": stops, "pad_token_id": min(encoder.end_tokens)}
    if setting.samples:
        options |= {"top_k": 0, "top_p": 1.0, "temperature": 1.0, "num_return_sequences": answers}
    encoder.tokenizer.pad_token = encoder.tokenizer.eos_token

    def write(examples: list[Example]) -> list[str]:
        prompts, texts, size = encoder.prompts(examples), [], max(1, batch // answers)
        order = np.argsort(list(map(len, prompts)), kind="stable")
        for start in range(0, len(order), size):
            rows = {"input_ids": [list(prompts[at]) for at in order[start : start + size]]}
            inputs = encoder.tokenizer.pad(rows, padding_side="left", return_tensors="pt").to(model.device)
            output = model.generate(**inputs, do_sample=bool(setting.samples), use_cache=True, **options)
            texts += map(encoder.decode, output[:, inputs["input_ids"].shape[1] :].tolist())
        return [text for at in np.argsort(order) for text in texts[at * answers :][:answers]]

    return write


def llama_server(setting: Setting, weight_type: str, slots: int, bench: Bench) -> Outcome:
    """One slot takes all of a passage's questions in turn, so that its prompt cache holds the passage."""
    encoder = load_encoder(bench.tuner().config.model)
    examples, runs = setting.examples(bench, encoder), dict[str, list[int]]()
    for number, question in enumerate(setting.questions(bench)):
        runs.setdefault(question.context or question.id, []).append(number)

    with served(bench, weight_type, slots, max(map(len, encoder.prompts(examples))) + setting.max_tokens) as server:

        def run() -> list[str]:
            prompts = encoder.prompts(examples)
            written = server.write([[prompts[at] for at in each] for each in runs.values()], setting.max_tokens)
            return [text for texts in written for text in texts]

        outcome = timed(run)
        return setting.compared(bench, outcome._replace(peak_gib=server.resident_gib()))


def answers_agree(first: list[str], second: list[str]) -> tuple[bool, str]:
    """In bfloat16 two likeliest tokens often tie, and an answer then goes another way."""
    same = sum(a == b for a, b in zip(first, second, strict=True))
    return same >= len(first) / 2, f"{same} of {len(first)} answers are identical"


def lengths_agree(first: list[str], second: list[str]) -> tuple[bool, str]:
    ours, theirs = (np.mean(list(map(len, texts))) for texts in (first, second))
    return abs(ours - theirs) < 0.25 * theirs, f"samples have {ours:.0f} and {theirs:.0f} characters on average"


def workload(setting: Setting, targets: tuple[float, float], *slots: int) -> Workload:
    batches = {f"batch {size}": partial(stock, setting, size) for size in (16, 64, 256)}
    peers = [Peer("generate", batches, targets)]
    if slots and shutil.which("llama-server"):
        servers = {
            f"{kind}, {n} slots": partial(llama_server, setting, kind, n) for kind in WEIGHT_TYPES for n in slots
        }
        peers.append(Peer("llama.cpp", servers, (2, 2), needs_text=True, runs_transformers=False))
    return Workload(partial(ours, setting), peers, lengths_agree if setting.samples else answers_agree)


def _facts(count: int, bench: Bench) -> list[Question]:
    return bench.questions(count, "closed_book/nq_open_efficientqa_dev.jsonl.gz")


PASSAGES = Setting(partial(Bench.about_passages, on_cpu=96), "chat", 32)
WORKLOADS = {
    "generate": workload(Setting(partial(Bench.questions, on_cpu=64), "primer", 50), (3, 4)),
    "write-passages": workload(PASSAGES, (4, 4), 4, 16),
    "write-closed-book": workload(Setting(partial(_facts, 96), "chat", 32), (2, 4), 16, 48),
    "write-samples": workload(PASSAGES._replace(questions=partial(Bench.about_passages, on_cpu=24), samples=7), (4, 4)),
}
