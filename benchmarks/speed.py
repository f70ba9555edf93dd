"""Times ralfit beside each peer on the same work, checks that they agree, and prints a table.

    python benchmarks/speed.py --data DATA_FOLDER [--only score dpo] [--scale 4] [--model M | --model 7b-shape]

Every side runs in a process of its own. The clock starts once its model has loaded, so it covers tokenising, packing,
the reference pass and graph capture.
"""

import argparse
import json
import tempfile
from pathlib import Path

from isolation import in_new_process
from models import SMALL, add_model_options, chosen_model
from workloads import Bench, Workload, catalog

import ralfit  # noqa: F401  (turns telemetry off)


def compare(name: str, workload: Workload, bench: Bench, settings: list[str] | None, has_targets: bool) -> bool:
    ours = in_new_process(workload.ours, bench)
    floor = f"{ours.seconds / ours.floor:.1f}x" if ours.floor else "-"
    print(f"| {name}: {ours.work} | ralfit | {ours.seconds:.1f} | {ours.peak_gib:.1f} | | {floor} | |", flush=True)
    ratios, agreed = [], True
    for peer, side in workload.peers.items():
        if settings and not any(setting in peer for setting in settings):
            continue
        theirs = in_new_process(side, bench)
        same, evidence = workload.agreement(ours.result, theirs.result)
        ratios.append(theirs.seconds / ours.seconds)
        agreed &= same
        cells = f"{peer} | {theirs.seconds:.1f} | {theirs.peak_gib:.1f} | {ratios[-1]:.1f}x | "
        print(f"| | {cells} | {'' if same else 'DISAGREE: '}{evidence} |", flush=True)
    if ratios:
        target = workload.targets[bench.device == "cuda"]
        verdict = f"target {target}x: {'met' if min(ratios) >= target else 'MISSED'}" * has_targets
        print(f"| | **against the best** | | | **{min(ratios):.1f}x** | | {verdict} |", flush=True)
    return agreed


def main() -> None:
    workloads = catalog()
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, help="the folder with truthfulqa/, preference/ and so on")
    add_model_options(parser)
    parser.add_argument("--only", nargs="+", choices=workloads, default=list(workloads))
    parser.add_argument("--peers", nargs="+", help="only the peer settings whose names contain one of these")
    parser.add_argument("--scale", type=float, default=1, help="multiplies each workload's number of questions")
    parser.add_argument("--seed", type=int, default=0, help="chooses the questions")
    parser.add_argument("--options", type=json.loads, default={}, help='such as {"runtime.cuda_graphs": true}')
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(chosen_model(args, Path(folder)), args.data.resolve(), args.scale, args.seed, args.options)
        print(
            "| Work | Side | Seconds | Peak GiB | Ratio | Over the floor | Agreement |\n|---|---|--:|--:|--:|--:|---|"
        )
        has_targets = args.model in (SMALL, "7b-shape")
        agreed = [compare(name, workloads[name], bench, args.peers, has_targets) for name in args.only]
    raise SystemExit(not all(agreed))


if __name__ == "__main__":
    main()
