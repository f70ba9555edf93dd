"""Time and peak memory of `ralfit data build` on Commonsense170k-sized files, and of `ralfit data check`.

    python benchmarks/data_speed.py [--rows 170000 1700000] [--check TruthfulQA.csv]

The rows are generated: true/false questions in Commonsense170k's wording, each a different one.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from ralfit.data.formats.commonsense import true_false_prompt

RALFIT = [sys.executable, "-c", "import sys; from ralfit.cli.main import main; sys.exit(main())"]


def write_rows(path: Path, count: int) -> None:
    """Alternating answers, so that the balanced variant uses every row."""
    rng = random.Random(0)
    words = ["".join(rng.choices("abcdefghijklmnop", k=rng.randint(2, 7))) for _ in range(20_000)]
    with path.open("w") as file:
        for index in range(count):
            answer = "true" if index % 2 else "false"
            instruction = true_false_prompt(" ".join(rng.choices(words, k=9)) + "?", "true", "false")
            row = {
                "instruction": instruction,
                "input": "",
                "output": f"the correct answer is {answer}",
                "answer": answer,
            }
            file.write(("," if index else "[") + json.dumps(row, indent=2))
        file.write("]")


def measure(label: str, *arguments: str) -> None:
    start = time.perf_counter()
    process = subprocess.Popen([*RALFIT, "data", *arguments], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{label} failed")
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    cpu = usage.ru_utime + usage.ru_stime
    print(f"{label}: {time.perf_counter() - start:.1f} s ({cpu:.1f} s of CPU), {megabytes:,.0f} MiB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="*", default=[170_000, 1_700_000])
    parser.add_argument("--check", default="starter", help="the data set for `ralfit data check`")
    args = parser.parse_args()
    measure(f"check {Path(args.check).name}", "check", args.check)
    with tempfile.TemporaryDirectory() as folder:
        source, out = Path(folder, "rows.json"), Path(folder, "doubled.jsonl")
        for count in args.rows:
            write_rows(source, count)
            measure(f"read and double {count:,} rows", "build", str(source), "--out", str(out), "--double", "swapped")


if __name__ == "__main__":
    main()
