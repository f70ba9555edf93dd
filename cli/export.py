"""`ralfit export`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from ralfit.cli.common import JSON, open_runs, print_json
from ralfit.errors import InputError
from ralfit.report.text import printable

if TYPE_CHECKING:
    from ralfit.shipping.card import Facts
    from ralfit.storage.finished import Finished


@click.command()
@click.argument("name", metavar="RUN")
@click.option(
    "--format",
    type=click.Choice(["peft", "portable", "gguf", "merged"]),
    default="peft",
    help="portable suits vLLM and SGLang, and gguf llama.cpp and Ollama.",
)
@click.option("--out", type=Path, required=True, help="A new or an empty folder.")
@click.option("--dtype", type=click.Choice(["float32", "bfloat16"]), help="Of merged weights and of the check.")
@click.option("--overwrite", is_flag=True, help="Replace an earlier export's files in that folder.")
@JSON
def export(name: str, format: str, out: Path, dtype: str | None, overwrite: bool, json: bool) -> None:
    """Write a run's adapter for a serving stack, and print the command that serves it."""
    from ralfit.shipping.destination import check_destination
    from ralfit.storage.finished import finished_run

    out = out.expanduser()
    check_destination(out, overwrite)
    run = finished_run(open_runs(), name)
    if not run.record.result["adapters"]:
        raise InputError(f"the method {run.config.method.name} makes no LoRA adapter, so there is nothing to export")

    from ralfit.shipping.export import export
    from ralfit.shipping.formats import check_format
    from ralfit.tasks.dataset import part, questions_in

    check_format(run.config.model, format)
    questions = questions_in(run.dataset.only(part(0, "train")))
    summary = export(run.config, _adapter(run), format, out, _facts(run), questions, dtype, overwrite)
    if json:
        print_json({**summary, "out": str(out.resolve())})
        return
    check, verdict = summary["check"], summary["verdict"]
    refitted = ", refitted on all questions" if summary["refit"] else ""
    lines = [
        f"Wrote {out} ({format}{refitted}).",
        f"Reloaded in {check['dtype']}, its logits are within {check['max_logit_difference']:.1e} of the trained "
        f"model's: {check['share_of_effect']:.2%} of the adapter's effect.",
        f"Verdict: {verdict['grade']}. {verdict['headline']}",
        f"{out / 'README.md'} shows the prompt that it expects. To use it:",
        "",
        *summary["serve"].split("\n"),
    ]
    print("\n".join(map(printable, lines)))


def _adapter(run: "Finished") -> Path:
    """After cross-validation no fold's adapter has seen all the questions, so one more is trained."""
    if len(run.policies) == 1:
        return run.policies[0].path / "adapter"
    from ralfit.deployments.launch import Launcher

    launcher = Launcher(run.config)
    from ralfit.flows.refit import refit

    return Path(launcher.run(refit, source=run.record.id)["adapters"][0])


def _facts(run: "Finished") -> "Facts":
    result, card = run.record.result, run.dataset.json("card.json")
    return {
        "run": run.record.id,
        "model_identity": run.model_identity,
        "data": {"name": Path(run.config.data.source).name, "questions": card["questions"], "digest": card["digest"]},
        "refit": len(run.policies) > 1,
        "folds": len(run.policies),
        "questions": result["questions"],
        "metrics": result["metrics"],
        "intervals": result["intervals"],
        "verdict": result["verdict"],
        "notices": result.get("notices", []),
    }
