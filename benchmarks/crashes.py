"""kill -9 at seeded moments spread over all stages. Each next run must give the artifacts of an undisturbed one,
repeat no finished task and leave no run Running.

    python benchmarks/crashes.py [--kills 30] [--seed 0]
"""

import argparse
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from operations import kills
from operations.rig import Service, run_arguments, small_options


def main() -> None:
    import tiny

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=30)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, Service((folder := Path(name)) / "server") as service:
        options = small_options(tiny.save_model(folder / "model"), tiny.save_questions(folder / "questions.jsonl"))
        landed = 0
        for task, status, finished in kills.trials(service, folder, run_arguments(options), args.kills, args.seed):
            print(f"aimed at {task:32} {status} after {finished:2} tasks; the next run was right", flush=True)
            landed += status == "interrupted"
    print(f"{landed} of {args.kills} kills landed inside a run, and none lost or changed anything")


if __name__ == "__main__":
    main()
