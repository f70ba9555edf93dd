"""`ralfit export` and `ralfit ask`: using what a run trained."""

import argparse
from pathlib import Path

from ralfit.cli.common import add_json, add_run_name, print_json
from ralfit.errors import InputError
from ralfit.report.text import printable


def register(commands: argparse._SubParsersAction) -> None:
    parser = commands.add_parser("export", help="write a run's adapter for a serving stack")
    add_run_name(parser)
    parser.add_argument(
        "--format", choices=("peft", "portable", "merged"), default="peft", help="portable suits servers"
    )
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    parser.add_argument("--dtype", choices=("float32", "bfloat16"), help="of merged weights and of the check")
    parser.add_argument("--overwrite", action="store_true", help="replace an earlier export in DIR")
    add_json(parser)
    parser.set_defaults(handler=export)

    parser = commands.add_parser("ask", help="show the base and the tuned model's answers side by side")
    add_run_name(parser)
    parser.add_argument("questions", nargs="+", metavar="QUESTION")
    parser.add_argument("--prompt", choices=("primer", "instructed", "qa", "chat"), help="default: the run's")
    parser.add_argument("--max-tokens", type=int, default=64, metavar="N")
    add_json(parser)
    parser.set_defaults(handler=ask)


def export(args: argparse.Namespace) -> None:
    from ralfit.shipping.destination import check_destination
    from ralfit.storage.runs import Runs
    from ralfit.storage.store import Store
    from ralfit.tasks.results import finished_run

    out = args.out.expanduser()
    check_destination(out, args.overwrite)
    run = finished_run(Runs(Store()), args.run)
    result, card = run.record.result, run.dataset.json("card.json")
    if not result["adapters"]:
        raise InputError(f"the method {run.config.method.name} makes no LoRA adapter, so there is nothing to export")
    adapter, refit = run.policies[0].path / "adapter", len(run.policies) > 1
    if refit:
        from ralfit.deployments.launch import launch

        adapter = Path(launch("refit", run.config, (), {"source": run.record.id})["adapters"][0])

    from ralfit.shipping.export import export

    facts = {key: result[key] for key in ("questions", "metrics", "intervals", "verdict")} | {
        "run": run.record.id,
        "refit": refit,
        "folds": len(run.policies),
        "model_identity": run.model_identity,
        "data": {"name": Path(run.config.data.source).name, "questions": card["questions"], "digest": card["digest"]},
    }
    summary = export(run.config, adapter, args.format, out, facts, args.dtype, args.overwrite)
    if args.json:
        print_json(summary | {"out": str(out.resolve())})
        return
    check = summary["check"]
    print(printable(f"Wrote {out} ({args.format}{', refitted on all questions' * refit})."))
    print(
        f"Reloaded in {check['dtype']}, its logits are within {check['max_logit_difference']:.1e} of the trained "
        f"model's: {check['share_of_effect']:.2%} of the adapter's effect."
    )
    if args.format == "portable":
        print(f"Serve it with --max-lora-rank {summary['max_rank']}.")
    print(printable(f"Verdict: {summary['verdict']['grade']}. {summary['verdict']['headline']}"))


def ask(args: argparse.Namespace) -> None:
    from rich.console import Console
    from rich.table import Table

    from ralfit.storage.runs import Runs
    from ralfit.storage.store import Store
    from ralfit.tasks.results import finished_run

    texts = [text.strip() for text in args.questions]
    if not all(texts) or args.max_tokens < 1:
        raise InputError("a question must not be empty, and --max-tokens must be at least 1")
    run = finished_run(Runs(Store()), args.run)

    from ralfit.data.question import Question
    from ralfit.edits.policy import applied
    from ralfit.model.language_model import LanguageModel

    model, style = LanguageModel.load(run.config.model, run.config.runtime), args.prompt or run.config.eval.prompt
    examples = [model.encoder.render(Question("", "", text, (), ()), style) for text in texts]
    base = model.generate(examples, args.max_tokens)
    with applied(model, run.policies[0].path) as tuned:
        rows = list(zip(texts, base, tuned.generate(examples, args.max_tokens), strict=True))
    if args.json:
        print_json({"answers": [dict(zip(("question", "base", "tuned"), row, strict=True)) for row in rows]})
        return
    table = Table("Question", "Base", "Tuned", show_lines=True)
    for row in rows:
        table.add_row(*map(printable, row))
    Console(markup=False, emoji=False, highlight=False).print(table)
