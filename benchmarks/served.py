"""Serves a SmolLM2 run's GGUF export with the real llama.cpp and Ollama, and asks it the run's test questions.

    python benchmarks/served.py RUN                      how many answers equal PEFT's, and differ from the base model's
    python benchmarks/served.py RUN --quantize Q4_K_M    `ralfit eval --endpoint` on a quantised base model

Servers start only in a network namespace with loopback alone.
"""

import argparse
import json
import os
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import pandas as pd
from shipping.base_gguf import write_base
from shipping.servers import missing, serve

from ralfit.cli.main import main as ralfit
from ralfit.data.identity import short_hash
from ralfit.data.prompts import turns
from ralfit.data.question import Question
from ralfit.model.source import model_folder
from ralfit.storage.finished import Finished, finished_run
from ralfit.storage.runs import Runs
from ralfit.storage.store import Store
from ralfit.tasks.dataset import part, questions_in

TIMEOUT = 3600
LLAMA = "llama-server --temp 0 --threads 1 --parallel 1"
GRADES = ("right", "declined", "wrong")


def main() -> None:
    from transformers import AutoModelForCausalLM, AutoTokenizer

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("run")
    parser.add_argument("--quantize")
    parser.add_argument("--questions", type=int, help="Default: 20, or 150 with --quantize.")
    arguments = parser.parse_args()
    run = finished_run(Runs(Store()), arguments.run)
    tested = [each for each in questions_in(run.dataset.only(part(0, "test"))) if not each.miss]
    count = arguments.questions or (150 if arguments.quantize else 20)
    questions = sorted(tested, key=lambda each: short_hash(each.context or each.text))[:count]
    with tempfile.TemporaryDirectory() as name:
        folder, checkpoint = Path(name), model_folder(run.config.model)
        if ralfit(["export", run.record.id, "--format", "gguf", "--out", str(folder / "tuned")]):
            sys.exit(1)
        model = AutoModelForCausalLM.from_pretrained(checkpoint, dtype="float32")
        tokenizer = AutoTokenizer.from_pretrained(checkpoint, padding_side="left")
        write_base(model, tokenizer, folder / "base.gguf")
        if arguments.quantize:
            grade_quantised(run, questions, arguments.quantize, folder)
        else:
            (folder / "tuned/base").mkdir()
            subprocess.run(["cp", "-RL", f"{checkpoint}/.", folder / "tuned/base"], check=True)
            compare_with_peft(run, questions, model, tokenizer, folder)


def compare_with_peft(
    run: Finished, questions: Sequence[Question], model: object, tokenizer: object, folder: Path
) -> None:
    from peft import PeftModel

    chats = [[{"role": role, "content": text} for role, text in turns(each)] for each in questions]
    inputs = tokenizer.apply_chat_template(chats, add_generation_prompt=True, padding=True, return_tensors="pt")
    limit = run.config.eval.generate_tokens

    def answers(model: object) -> list[str]:
        tokens = model.generate(**inputs, max_new_tokens=limit, do_sample=False)[:, inputs["input_ids"].shape[1] :]
        return [each.strip() for each in tokenizer.batch_decode(tokens, skip_special_tokens=True)]

    base, tuned = answers(model), answers(PeftModel.from_pretrained(model, run.policies[0].path / "adapter"))
    requests = [
        ("/v1/chat/completions", {"model": "tuned", "messages": each, "max_tokens": limit, "temperature": 0})
        for each in chats
    ]
    with (folder / "tuned/Modelfile").open("a") as modelfile:
        modelfile.write("PARAMETER num_thread 1\n")
    for server, commands in (
        (f"{LLAMA} --model base.gguf --lora tuned/adapter.gguf", ""),
        ("ollama serve", "ollama create tuned -f tuned/Modelfile"),
    ):
        if reason := missing(program := server.split()[0]):
            print(reason)
            continue
        replies = serve(server, commands, requests, folder, TIMEOUT)[1]
        served = [reply["choices"][0]["message"]["content"].strip() for reply in replies]
        equal, changed = sum(map(str.__eq__, served, tuned)), sum(map(str.__ne__, served, base))
        print(f"{program}: of {len(served)} answers, {equal} equal PEFT's and {changed} differ from the base model's")
        print(*(f"  {ours!r}, not {theirs!r}\n" for ours, theirs in zip(served, tuned, strict=True) if ours != theirs))


def grade_quantised(run: Finished, questions: Sequence[Question], kind: str, folder: Path) -> None:
    subprocess.run(
        ["llama-quantize", "base.gguf", "small.gguf", kind, "1"], cwd=folder, check=True, capture_output=True
    )
    rows = [{"context": each.context, "question": each.text, "answers": {"text": each.true}} for each in questions]
    (folder / "held-out.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    print(f"{len(questions)} questions, {sum(not each.answerable for each in questions)} of them unanswerable")
    print(f"{kind}: {(folder / 'small.gguf').stat().st_size / 1e6:.0f} MB")
    stored = {task.name: Store().root / task.path for task in Runs(Store()).tasks(run.record.id) if task.path}
    settings = [f"PYTHONPATH={os.environ.get('PYTHONPATH', '')}", "RALFIT_ENDPOINT_URL=http://127.0.0.1:8080/v1"]
    for side, lora in (("tuned", "--lora tuned/adapter.gguf"), ("base", "")):
        written = pd.read_parquet(stored[f"evaluate-{side}-written-fold0"] / "table.parquet").set_index("question")
        written = written.loc[[each.id for each in questions]]
        shares = written["grade"].value_counts(normalize=True).reindex(GRADES, fill_value=0)
        print(side, "in the run:", *(f"{name} {100 * shares[name]:.1f}" for name in GRADES))
        command = ["env", *settings, "ralfit", "eval", "--data", "held-out.jsonl", "--endpoint", side, "--json"]
        command += ["--set", "eval.judge.concurrency=1", "eval.judge.timeout=600"]
        output, _ = serve(f"{LLAMA} --model small.gguf {lora}", shlex.join(command), [], folder, TIMEOUT)
        metrics = (result := json.loads(output))["metrics"]
        assert result["questions"] == len(questions)
        print(side, f"in {kind}:", *(f"{name} {100 * metrics[name]:.1f}" for name in GRADES), flush=True)


if __name__ == "__main__":
    main()
