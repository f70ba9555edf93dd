"""`ralfit data check` and `ralfit data build`. Neither loads a model."""

import argparse
import gc
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ralfit.cli.common import add_set_and_json, overrides, print_json
from ralfit.report.text import printable

if TYPE_CHECKING:
    from ralfit.config import Config

_DROPS_SHOWN = 40
_EXAMPLE_CHARS = 600


def register(commands: argparse._SubParsersAction) -> None:
    data = commands.add_parser("data", help="check a data set, or build a multiple-choice variant of it")
    actions = data.add_subparsers(dest="action", required=True)
    check = actions.add_parser("check", help="show how a data set is read")
    build = actions.add_parser("build", help="write a multiple-choice variant as JSONL")
    for parser, handler in ((check, check_data), (build, build_data)):
        parser.add_argument("data", help="starter, truthfulqa, a Hub name, a file or a folder")
        parser.add_argument("--limit", metavar="N", help="use a seeded sample of N questions")
        parser.add_argument("--seed", metavar="S", help="seed of every random choice")
        add_set_and_json(parser)
        parser.set_defaults(handler=handler)
    build.add_argument("--out", required=True, type=Path, metavar="FILE.jsonl", help="the file to write")
    build.add_argument("--size", metavar="N", help="questions before doubling (default: all that the ratio allows)")
    build.add_argument("--true-share", metavar="X", help="share, 0 to 1, answered true or first (default: balanced)")
    build.add_argument("--labels", choices=["tf", "ab", "12"], help="default: tf for true/false questions, else ab")
    build.add_argument("--double", choices=["none", "swapped", "sampled"], help="default: none")
    build.add_argument("--holdout", metavar="N", help="also write N other questions, balanced, to FILE.holdout.jsonl")


def _given(args: argparse.Namespace) -> dict[str, object]:
    flags = {"data.source": args.data, "data.limit": args.limit, "seed": args.seed}
    for name in ("size", "true_share", "labels", "double", "holdout"):
        flags[f"data.mcq.{name}"] = getattr(args, name, None)
    return overrides(args) | {key: value for key, value in flags.items() if value is not None}


def _config(options: dict[str, object]) -> "Config":
    from ralfit.config import resolve

    return resolve(options=options)


@contextmanager
def _without_cycle_collection() -> Iterator[None]:
    """Rows hold no cycles, and looking for some among millions of them takes a third of the time."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


@_without_cycle_collection()
def check_data(args: argparse.Namespace) -> None:
    from ralfit.data.card import data_card
    from ralfit.data.corpus import read_corpus

    config = _config(_given(args))
    card = data_card(read_corpus(config.data, config.seed), config.data)
    if args.json:
        print_json(card)
    else:
        print(printable("\n".join(_card_lines(card))))


@_without_cycle_collection()
def build_data(args: argparse.Namespace) -> None:
    from ralfit.data.corpus import read_corpus
    from ralfit.data.mcq.items import truth_of
    from ralfit.data.mcq.variants import build_variant
    from ralfit.data.mcq.writing import output_paths, write_items

    given = _given(args)
    config = _config({"data.mcq.double": "none"} | given)
    mcq = config.data.mcq
    paths = output_paths(args.out, config.data.source, with_holdout=mcq.holdout > 0)
    corpus = read_corpus(config.data, config.seed)
    if "data.mcq.labels" not in given and any(truth_of(question) is not None for question in corpus.questions):
        mcq = mcq.model_copy(update={"labels": "tf"})
    variant = build_variant(corpus.questions, mcq, config.seed)
    files = dict(zip(paths, (variant.items, variant.holdout), strict=False))
    write_items(files)
    for note in corpus.notes + [f"{len(corpus.dropped):,} drops; `ralfit data check` lists them"] * bool(
        corpus.dropped
    ):
        print(printable(note), file=sys.stderr)
    written = []
    for path, items in files.items():
        used, answers = len({item.question for item in items}), dict(sorted(Counter(i.answer for i in items).items()))
        written.append({"path": str(path), "rows": len(items), "questions": used, "answers": answers})
        if not args.json:
            origin = f"from {used:,} of {len(corpus.questions):,} questions"
            print(printable(f"{path}: {len(items):,} rows {origin}; right labels: {_counts(answers)}"))
    if args.json:
        print_json({"files": written})


def _card_lines(card: dict[str, Any]) -> list[str]:
    long, example, dropped = card["over_long"], card["example"], card["dropped"]
    facts = {
        "Source": card["source"],
        "Format": card["format"],
        "Questions": f"{card['questions']:,} in {card['groups']:,} groups of near-duplicates",
        "Answers": f"{card['true_answers']:,} true, {card['false_answers']:,} false "
        f"({card['balance']['true_answer_share']:.1%} true)",
        "Keys": _counts(card["balance"]["keys"]),
        "Folds": "; ".join(map(_counts, card["folds"])),
        "Splitting": card["split_problem"],
        "Over-long": f"{long['questions']:,} past {long['max_tokens']:,} tokens, "
        f"estimated at {long['characters_per_token']} characters a token",
        "Dropped": _counts(Counter(drop["what"] for drop in dropped)) or "nothing",
        "Digest": card["digest"],
    }
    lines = [f"{name:<11}{value}" for name, value in facts.items() if value]
    lines += [f"{'Note':<11}{note}" for note in card["notes"]]
    lines += ["", "MC1 of rules that never read the question"]
    lines += [f"  {rule.replace('_', ' '):<23}{score:6.1%}" for rule, score in card["shortcuts"].items()]
    lines += ["", "Example", _excerpt(example["prompt"])]
    lines += [_excerpt(f"{side + ':':<7}{answer}") for side in ("true", "false") for answer in example[side]]
    lines += ["", "As multiple choice", _excerpt(f"{example['mcq']['prompt']} {example['mcq']['answer']}")]
    lines += ["", "Dropped"] * bool(dropped)
    for drop in dropped[:_DROPS_SHOWN]:
        file = f"{Path(drop['file']).name}, " * bool(card["folds"])
        lines.append(f"  {file}row {drop['row']}: {drop['reason']} ({drop['what']})")
    if len(dropped) > _DROPS_SHOWN:
        lines.append(f"  and {len(dropped) - _DROPS_SHOWN:,} more; --json lists them all")
    return lines


def _counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{name}: {count:,}" for name, count in counts.items())


def _excerpt(text: str) -> str:
    if len(text) > _EXAMPLE_CHARS:
        text = f"{text[: _EXAMPLE_CHARS // 2]} [...] {text[-_EXAMPLE_CHARS // 2 :]}"
    return "  " + text.replace("\n", "\n  ")
