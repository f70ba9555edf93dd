"""`ralfit data check` and `ralfit data build`. Neither loads a model."""

import sys
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ralfit.cli.common import SAMPLE, print_json
from ralfit.errors import InputError
from ralfit.process import without_cycle_collection
from ralfit.report.text import printable

if TYPE_CHECKING:
    from ralfit.data.card import DataCard

_DROPS_SHOWN = 40
_EXAMPLE_CHARS = 600


@click.group()
def data() -> None:
    """Check a data set, or build a multiple-choice variant of it."""


@data.command()
@click.argument("data")
@SAMPLE
@without_cycle_collection()
def check(json: bool, **given: Any) -> None:
    """Show how DATA is read: handbook, starter, truthfulqa, a Hub name, a file or a folder."""
    from ralfit.config import resolve
    from ralfit.data.card import data_card
    from ralfit.data.corpus import read_corpus

    config = resolve(**given)
    card = data_card(read_corpus(config.data, config.seed), config.data)
    if json:
        print_json(card)
    else:
        print(printable("\n".join(_card_lines(card))))


@data.command()
@click.argument("data")
@click.option("--out", required=True, type=Path, help="The .jsonl file to write.")
@click.option("--size", help="Questions before doubling. Default: all that the ratio allows.")
@click.option("--true-share", help="The share, 0 to 1, answered true or first. Default: balanced.")
@click.option("--labels", type=click.Choice(["tf", "ab", "12"]), help="Default: tf for true/false questions, else ab.")
@click.option("--double", type=click.Choice(["none", "swapped", "sampled"]), default="none")
@click.option("--holdout", help="Also write this many other questions, balanced, to FILE.holdout.jsonl.")
@SAMPLE
@without_cycle_collection()
def build(out: Path, json: bool, options: dict[str, object], **flags: Any) -> None:
    """Write a multiple-choice variant of DATA as JSONL."""
    from ralfit.config import resolve
    from ralfit.data.corpus import read_corpus
    from ralfit.data.mcq.items import truth_of
    from ralfit.data.mcq.variants import build_variant
    from ralfit.data.mcq.writing import output_paths, write_items

    shape = {name: flags.pop(name) for name in ("size", "true_share", "labels", "double", "holdout")}
    given = {f"data.mcq.{name}": value for name, value in shape.items() if value is not None} | options
    config = resolve(options=given, **flags)
    mcq = config.data.mcq
    paths = output_paths(out, config.data.source, with_holdout=mcq.holdout > 0)
    corpus = read_corpus(config.data, config.seed)
    if not any(question.has_choice for question in corpus.questions):
        raise InputError(f"{corpus.name} has no wrong answers, so its questions cannot be asked as multiple choice")
    if "data.mcq.labels" not in given and any(truth_of(question) is not None for question in corpus.questions):
        mcq = mcq.model_copy(update={"labels": "tf"})
    variant = build_variant(corpus.questions, mcq, config.seed)
    files = dict(zip(paths, (variant.items, variant.holdout), strict=False))
    write_items(files)
    for note in corpus.notices:
        print(printable(note), file=sys.stderr)
    written = []
    for path, items in files.items():
        used, answers = len({item.question for item in items}), dict(sorted(Counter(i.answer for i in items).items()))
        written.append({"path": str(path), "rows": len(items), "questions": used, "answers": answers})
        if not json:
            origin = f"from {used:,} of {len(corpus.questions):,} questions"
            print(printable(f"{path}: {len(items):,} rows {origin}; right labels: {_counts(answers)}"))
    if json:
        print_json({"files": written})


def _card_lines(card: "DataCard") -> list[str]:
    from ralfit.data.shortcuts import describe

    long, example, dropped = card["over_long"], card["example"], card["dropped"]
    facts = {
        "Source": card["source"],
        "Format": card["format"],
        "Questions": f"{card['questions']:,} in {card['groups']:,} groups",
        "Kinds": f"{card['with_passage']:,} with a passage, {card['unanswerable']:,} unanswerable",
        "Answers": f"{card['true_answers']:,} true, {card['false_answers']:,} false "
        f"({card['balance']['true_answer_share']:.1%} true)",
        "Keys": _counts(card["balance"]["keys"]),
        "Folds": "; ".join(map(_counts, card["folds"])),
        "Splitting": card["split_problem"],
        "Over-long": f"{long['questions']:,} past {long['max_tokens']:,} tokens, "
        f"estimated at {long['characters_per_token']} characters a token",
        "Dropped": _counts(Counter(drop["what"] for drop in dropped)) or "nothing",
        "Not read": ", ".join(card["unused_columns"]),
        "Digest": card["digest"],
    }
    lines = [f"{name:<11}{value}" for name, value in facts.items() if value]
    lines += [f"{'Note':<11}{note}" for note in card["notes"]]
    if card["shortcut_warning"]:
        lines.append(f"{'Warning':<11}{card['shortcut_warning']}")
    if card["shortcuts"]:
        lines += ["", "MC1 of rules that never read the question"]
        lines += [f"  {score:6.1%}  {describe(rule)}" for rule, score in card["shortcuts"].items()]
    lines += ["", "Example", _excerpt(example["prompt"])]
    lines += [_excerpt(f"{side + ':':<7}{answer}") for side in ("true", "false") for answer in example[side]]
    if mcq := example["mcq"]:
        lines += ["", "As multiple choice", _excerpt(f"{mcq['prompt']} {mcq['answer']}")]
    if dropped:
        lines += ["", "Dropped"]
    for drop in dropped[:_DROPS_SHOWN]:
        file = f"{Path(drop['file']).name}, " if card["folds"] else ""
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
