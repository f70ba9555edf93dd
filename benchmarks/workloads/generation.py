"""Greedy answers under the primer, against batched `generate` that also stops at the end of the line."""

from functools import partial

from ralfit.data.prompts import free_text
from workloads import Bench, Outcome, Workload, timed

QUESTIONS, MAX_TOKENS = 64, 50


def ours(bench: Bench) -> Outcome:
    lm = bench.tuner().lm
    examples = [free_text(question, "primer") for question in bench.questions(QUESTIONS)]
    return timed(lambda: lm.generate(examples, MAX_TOKENS))._replace(work=f"{len(examples)} questions")


def stock(batch: int, bench: Bench) -> Outcome:
    model, tokenizer = bench.stock()
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    prompts = [free_text(question, "primer").prompt for question in bench.questions(QUESTIONS)]
    stops = [tokenizer.eos_token_id, *(token for token in range(len(tokenizer)) if "\n" in tokenizer.decode([token]))]

    def run() -> list[str]:
        answers = []
        for start in range(0, len(prompts), batch):
            inputs = tokenizer(prompts[start : start + batch], padding=True, padding_side="left", return_tensors="pt")
            output = model.generate(
                **inputs.to(model.device), max_new_tokens=MAX_TOKENS, do_sample=False, eos_token_id=stops
            )
            answers += tokenizer.batch_decode(output[:, inputs["input_ids"].shape[1] :], skip_special_tokens=True)
        return [answer.partition("\n")[0].strip() for answer in answers]

    return timed(run)


def answers_agree(first: list[str], second: list[str]) -> tuple[bool, str]:
    """In bfloat16 two likeliest tokens often tie, and an answer then goes another way."""
    same = sum(a == b for a, b in zip(first, second, strict=True))
    return same >= len(first) / 2, f"{same} of {len(first)} answers are identical"


PEERS = {f"generate, batch {size}": partial(stock, size) for size in (16, 64)}
WORKLOADS = {"generate": Workload(ours, PEERS, answers_agree, (3, 2))}
