"""`ralfit export`."""

from pathlib import Path

import click

from ralfit.cli.common import (
    JSON,
    open_runs,
    print_json,
)
from ralfit.errors import InputError
from ralfit.report.text import printable


@click.command()
@click.argument("name", metavar="RUN")
@click.option(
    "--format", type=click.Choice(["peft", "portable", "merged"]), default="peft", help="portable suits servers."
)
@click.option("--out", type=Path, required=True, help="A new or an empty folder.")
@click.option("--dtype", type=click.Choice(["float32", "bfloat16"]), help="Of merged weights and of the check.")
@click.option("--overwrite", is_flag=True, help="Replace an earlier export in that folder.")
@JSON
def export(name: str, format: str, out: Path, dtype: str | None, overwrite: bool, json: bool) -> None:
    """Write a run's adapter for a serving stack."""
    from ralfit.shipping.destination import check_destination
    from ralfit.storage.finished import finished_run

    out = out.expanduser()
    check_destination(out, overwrite)
    run = finished_run(open_runs(), name)
    result, card = run.record.result, run.dataset.json("card.json")
    if not result["adapters"]:
        raise InputError(f"the method {run.config.method.name} makes no LoRA adapter, so there is nothing to export")
    adapter, refit = run.policies[0].path / "adapter", len(run.policies) > 1
    if refit:
        from ralfit.deployments.launch import Launcher

        launcher = Launcher(run.config)
        from ralfit.flows.refit import refit as flow

        adapter = Path(launcher.run(flow, source=run.record.id)["adapters"][0])

    from ralfit.shipping.export import export

    facts = {key: result[key] for key in ("questions", "metrics", "intervals", "verdict")} | {
        "run": run.record.id,
        "refit": refit,
        "folds": len(run.policies),
        "model_identity": run.model_identity,
        "data": {"name": Path(run.config.data.source).name, "questions": card["questions"], "digest": card["digest"]},
    }
    summary = export(run.config, adapter, format, out, facts, dtype, overwrite)
    if json:
        print_json(summary | {"out": str(out.resolve())})
        return
    check = summary["check"]
    print(printable(f"Wrote {out} ({format}{', refitted on all questions' * refit})."))
    print(
        f"Reloaded in {check['dtype']}, its logits are within {check['max_logit_difference']:.1e} of the trained "
        f"model's: {check['share_of_effect']:.2%} of the adapter's effect."
    )
    if format == "portable":
        print(f"Serve it with --max-lora-rank {summary['max_rank']}.")
    print(printable(f"Verdict: {summary['verdict']['grade']}. {summary['verdict']['headline']}"))
