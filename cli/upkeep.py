"""`ralfit verify` and `ralfit gc`."""

import click

from ralfit.cli.common import JSON, open_runs, print_json
from ralfit.errors import RalfitError
from ralfit.report.text import print_table


@click.command()
@JSON
def verify(json: bool) -> None:
    """Check every stored file against its manifest."""
    from ralfit.storage.artifacts import damage

    runs = open_runs()
    store, records = runs.store, runs.all()
    listed = {store.root / task.path for record in records for task in runs.tasks(record.id) if task.path}
    folders = sorted(listed.union(store.artifacts()))
    found = {folder: damage(folder) if folder.is_dir() else "it was deleted" for folder in folders}
    unreadable = {path.parent for path in store.root.glob("runs/*/run.json")} - {runs.folder(r.id) for r in records}
    found |= dict.fromkeys(unreadable, "its record is unreadable")
    found |= {runs.folder(each.id): problem for each in records if (problem := runs.journal_problem(each))}
    problems = {store.relative(folder): problem for folder, problem in found.items() if problem}
    if json:
        print_json({"checked": len(found), "damaged": problems})
    else:
        print_table(problems.items() or [[f"All {len(found)} artifacts match their manifests."]])
    if problems:
        raise RalfitError(f"{len(problems)} of {len(found)} are damaged; a run that needs one computes it again")


@click.command()
@click.option("--keep", type=click.IntRange(0), help="Drop the runs older than this many completed ones.")
@click.option("--yes", is_flag=True, help="Delete, rather than preview.")
@JSON
def gc(keep: int | None, yes: bool, json: bool) -> None:
    """List what no kept run needs; with --yes, delete it."""
    from ralfit.storage.garbage import collect

    runs = open_runs()
    garbage = collect(runs, keep, delete=yes)
    kinds = {"runs": garbage.runs, "artifacts": garbage.artifacts, "leftovers": garbage.leftovers}
    if json:
        paths = {kind: list(map(runs.store.relative, folders)) for kind, folders in kinds.items()}
        print_json(paths | {"bytes": garbage.size, "deleted": yes})
        return
    print_table([["run", folder.name] for folder in garbage.runs])
    amount = ", ".join(f"{len(folders)} {kind}" for kind, folders in kinds.items()) + f" ({garbage.size / 1e6:.1f} MB)"
    if not any(kinds.values()):
        print("Nothing to delete." + " `--keep N` drops all but the newest N completed runs." * (keep is None))
    else:
        print(f"Deleted {amount}." if yes else f"Would delete {amount}. Add --yes to do it.")
