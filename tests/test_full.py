from pathlib import Path

import pandas as pd
import pytest
import tiny
from peft import PeftModel

from ralfit.data.prompts import free_text

QUICK = ["--json", "--set", "model.dtype=float32", "probe.kind=logistic", "train.epochs=1", "eval.ordinary_limit=0"]


def test_sharpness_0_is_lora_dpo_and_plain_peft_gives_the_stored_scores(cli, tiny_model, tiny_data):
    run = ["run", "--recipe", "paper", "--folds", 1, "--model", tiny_model, "--data", tiny_data, *QUICK]
    flat, uniform = cli(*run, "allocate.sharpness=0").json, cli(*run, "--method", "lora-dpo").json
    assert flat["adapters"] == uniform["adapters"]
    assert flat["metrics"]["tuned"] == uniform["metrics"]["tuned"] != uniform["metrics"]["base"]

    stored = next(task["path"] for task in flat["tasks"] if task["name"] == "evaluate-tuned-answers-fold0")
    table = pd.read_parquet(Path(stored) / "table.parquet")
    scores = table[table["question"] == table["question"][0]]
    example = free_text(next(q for q in tiny.questions() if list(q.answers) == list(scores["answer"])), "primer")
    model, encode = PeftModel.from_pretrained(tiny.model(), flat["adapters"][0]), tiny.tokenizer().encode
    prompt = encode(example.prompt)
    plain = [tiny.plain_log_probs(model, prompt, encode(example.prompt + x)[len(prompt) :]) for x in example.answers]
    assert list(scores["score"]) == pytest.approx([each.sum().item() for each in plain], abs=1e-3)


@pytest.mark.parametrize(
    "file",
    [
        "truthfulqa/mc_task.json",
        "other_truthfulness/halueval_qa_200.jsonl",
        "preference/dpo_en_demo_single_turn.jsonl",
        "commonsense/multi_option_600.json",
    ],
)
def test_a_run_completes_on_each_family_of_data(cli, tiny_model, shared_data, file):
    result = cli("run", "--model", tiny_model, "--data", shared_data / file, "--limit", 40, *QUICK, "train.anchor=0")
    tables = {task["name"]: Path(task["path"]) / "table.parquet" for task in result.json["tasks"]}
    base, tuned = (pd.read_parquet(tables[f"evaluate-{side}-answers-fold0"])["score"] for side in ("base", "tuned"))
    assert (base != tuned).all()
    if file.startswith("preference"):
        assert "questions are longer than 1024 tokens" in result.err
