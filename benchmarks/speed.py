"""Times ralfit beside each peer on the same work, checks that they agree, and prints a table.

    python benchmarks/speed.py --data DATA_FOLDER [--only score dpo] [--scale 4] [--model M | --model 7b-shape]

Every run is a process of its own. The clock starts once its model has loaded, so it covers tokenising, packing, the
reference pass and graph capture. Each setting of a peer runs once. Ralfit and the fastest setting then take turns, and
their figures are the medians.
"""

import argparse
import json
import tempfile
from collections.abc import Callable, Sequence
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

from isolation import in_new_process, median
from models import SHAPES, SMALL, add_model_options, chosen_model
from workloads import SQUAD, Bench, Outcome, Workload, as_peer, catalog

import ralfit  # noqa: F401  (turns telemetry off)

HEADER = "| Work | Side | Seconds | Peak GiB | Ratio | Over the floor | Agreement |\n|---|---|--:|--:|--:|--:|---|"


class Row(NamedTuple):
    """One setting of a peer, beside ralfit."""

    side: str
    seconds: float
    peak_gib: float
    ratio: float
    agrees: bool
    evidence: str
    target: float | None  # only for the peer's fastest setting


def compare(
    workload: Workload, bench: Bench, chosen: Sequence[str], runs: int, run: Callable[..., Outcome]
) -> tuple[Outcome, list[Row]]:
    """`chosen` keeps the settings whose names, such as "TRL, defaults", contain one of its strings."""
    ours, theirs, fastest = [run(workload.ours, bench)], dict[str, list[Outcome]](), {}
    for peer in (each for each in workload.peers if not (each.needs_text and bench.random_weights)):
        sides = peer.sides(bench)
        if names := [name for name in sides if any(each in name for each in chosen or [""])]:
            theirs |= {name: [run(as_peer, sides[name], bench)] for name in names}
            best = min(names, key=lambda name: theirs[name][0].seconds)
            fastest[best] = sides[best], peer.targets[bench.device == "cuda"]
    for _ in range(runs - 1):
        ours.append(run(workload.ours, bench))
        for name, (side, _) in fastest.items():
            theirs[name].append(run(as_peer, side, bench))
    our, rows = median(ours, attrgetter("seconds")), []
    for name, outcomes in theirs.items():
        their, target = median(outcomes, attrgetter("seconds")), fastest[name][1] if name in fastest else None
        agrees, evidence = workload.agreement(our.result, their.result)
        rows.append(
            Row(name, their.seconds, their.peak_gib, their.seconds / our.seconds, bool(agrees), evidence, target)
        )
    return our, rows


def print_rows(name: str, ours: Outcome, rows: list[Row], has_targets: bool) -> None:
    floor = f"{ours.seconds / ours.floor:.1f}x" if ours.floor else "-"
    print(f"| {name}: {ours.work} | ralfit | {ours.seconds:.2f} | {ours.peak_gib:.1f} | | {floor} | |")
    for row in rows:
        ratio = f"**{row.ratio:.1f}x**" if row.target else f"{row.ratio:.1f}x"
        if row.target and has_targets:
            ratio += f" (target {row.target}x: {'met' if row.ratio >= row.target else 'MISSED'})"
        evidence = f"{'' if row.agrees else 'DISAGREE: '}{row.evidence}"
        print(f"| | {row.side} | {row.seconds:.2f} | {row.peak_gib:.1f} | {ratio} | | {evidence} |", flush=True)


def main() -> None:
    workloads = catalog()
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, help="the folder with truthfulqa/, passages/ and so on")
    add_model_options(parser)
    parser.add_argument("--only", nargs="+", choices=workloads, default=list(workloads))
    parser.add_argument("--peers", nargs="+", help="only the peer settings whose names contain one of these")
    parser.add_argument("--scale", type=float, default=1, help="multiplies each workload's number of questions")
    parser.add_argument("--seed", type=int, default=0, help="chooses the questions")
    parser.add_argument("--passages", default=SQUAD, help="the file of questions about passages, within --data")
    parser.add_argument("--joined", type=int, default=1, help="makes each passage of this many")
    parser.add_argument("--options", type=json.loads, default={}, help='such as {"runtime.cuda_graphs": true}')
    args, agreed = parser.parse_args(), True
    with tempfile.TemporaryDirectory() as folder:
        model = chosen_model(args.model, args.data, Path(folder))
        bench = Bench(model, args.data.resolve(), args.scale, args.seed, args.options, args.model in SHAPES)
        bench.passages, bench.joined = args.passages, args.joined
        print(HEADER)
        for name in args.only:
            ours, rows = compare(workloads[name], bench, args.peers, args.runs, in_new_process)
            print_rows(name, ours, rows, has_targets=args.model in (SMALL, "7b-shape"))
            agreed &= all(row.agrees for row in rows)
    raise SystemExit(not agreed)


if __name__ == "__main__":
    main()
