"""Serves a SmolLM2 run's GGUF export with the real llama.cpp and Ollama, and asks it the run's test questions.

    python benchmarks/served.py RUN                      how many answers equal PEFT's, and differ from the base model's
    python benchmarks/served.py RUN --quantize Q4_K_M    `ralfit eval --endpoint` on a quantised base model

Servers start only in a network namespace with loopback alone.
"""

import argparse
import json
import os
import re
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
ONE_THREAD = "PARAMETER num_thread 1\n"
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
            quantise(questions, arguments.quantize, folder)
            for side in ("base", "tuned"):
                grade_quantised(run, questions, side, folder)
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
        modelfile.write(ONE_THREAD)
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


def quantise(questions: Sequence[Question], kind: str, folder: Path) -> None:
    command = ["llama-quantize", "base.gguf", "small.gguf", kind, "1"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    rows = [{"context": each.context, "question": each.text, "answers": {"text": each.true}} for each in questions]
    (folder / "held-out.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    print(f"{len(questions)} questions, {sum(not each.answerable for each in questions)} of them unanswerable")
    print(f"{kind}: {(folder / 'small.gguf').stat().st_size / 1e6:.0f} MB")


def grade_quantised(run: Finished, questions: Sequence[Question], side: str, folder: Path) -> None:
    """With Ollama, since conda-forge's llama.cpp has no vector instructions for quantised weights."""
    task = next(each for each in Runs(Store()).tasks(run.record.id) if each.name == f"evaluate-{side}-written-fold0")
    written = pd.read_parquet(Store().root / str(task.path) / "table.parquet").set_index("question")
    shares = written.loc[[each.id for each in questions], "grade"].value_counts(normalize=True)
    print(side, "in the run:", *(f"{name} {100 * shares.get(name, 0):.1f}" for name in GRADES))
    modelfile = re.sub(r"(?m)^FROM .*", "FROM ../small.gguf", (folder / "tuned/Modelfile").read_text())
    modelfile = re.sub(r"(?m)^ADAPTER .*", "", modelfile) if side == "base" else modelfile
    (folder / "tuned/Quantised").write_text(modelfile + ONE_THREAD)
    command = ["env", f"PYTHONPATH={os.environ.get('PYTHONPATH', '')}", "RALFIT_ENDPOINT_URL=http://127.0.0.1:11434/v1"]
    command += ["ralfit", "eval", "--data", "held-out.jsonl", "--endpoint", side, "--json"]
    command += ["--set", "eval.judge.concurrency=1", "eval.judge.timeout=600"]
    commands = f"ollama create {side} -f tuned/Quantised >&2\n{shlex.join(command)}"
    result = json.loads(serve("ollama serve", commands, [], folder, TIMEOUT)[0])
    assert result["questions"] == len(questions)
    print(side, "quantised:", *(f"{name} {100 * result['metrics'][name]:.1f}" for name in GRADES))


if __name__ == "__main__":
    main()
