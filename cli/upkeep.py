"""`ralfit verify` and `ralfit gc`."""

import argparse

from ralfit.cli.common import add_json, print_json, print_table
from ralfit.cli.runs import open_runs
from ralfit.errors import InputError, RalfitError


def register(commands: argparse._SubParsersAction) -> None:
    parser = commands.add_parser("verify", help="check every stored file against its manifest")
    add_json(parser)
    parser.set_defaults(handler=verify)
    parser = commands.add_parser("gc", help="list what no kept run needs; with --yes, delete it")
    parser.add_argument("--keep", type=int, metavar="N", help="drop runs older than the newest N completed ones")
    parser.add_argument("--yes", action="store_true", help="delete, rather than preview")
    add_json(parser)
    parser.set_defaults(handler=gc)


def verify(args: argparse.Namespace) -> None:
    from ralfit.storage.artifacts import damage

    runs = open_runs()
    store, records = runs.store, runs.all()
    listed = {store.root / task.path for record in records for task in runs.tasks(record.id) if task.path}
    folders = sorted(listed.union(store.artifacts()))
    found = {folder: damage(folder) if folder.is_dir() else "it was deleted" for folder in folders}
    unreadable = {path.parent for path in store.root.glob("runs/*/run.json")} - {runs.folder(r.id) for r in records}
    found |= dict.fromkeys(unreadable, "its record is unreadable")
    problems = {store.relative(folder): problem for folder, problem in found.items() if problem}
    if args.json:
        print_json({"checked": len(found), "damaged": problems})
    else:
        print_table(problems.items() or [[f"All {len(found)} artifacts match their manifests."]])
    if problems:
        raise RalfitError(f"{len(problems)} of {len(found)} are damaged; a run that needs one computes it again")


def gc(args: argparse.Namespace) -> None:
    from ralfit.storage.garbage import collect

    if args.keep is not None and args.keep < 0:
        raise InputError("--keep must be 0 or more")
    runs = open_runs()
    garbage = collect(runs, args.keep, delete=args.yes)
    kinds = {"runs": garbage.runs, "artifacts": garbage.artifacts, "leftovers": garbage.leftovers}
    if args.json:
        paths = {kind: list(map(runs.store.relative, folders)) for kind, folders in kinds.items()}
        print_json(paths | {"bytes": garbage.size, "deleted": args.yes})
        return
    print_table([["run", folder.name] for folder in garbage.runs])
    amount = ", ".join(f"{len(folders)} {kind}" for kind, folders in kinds.items()) + f" ({garbage.size / 1e6:.1f} MB)"
    if not any(kinds.values()):
        print("Nothing to delete." + " `--keep N` drops all but the newest N completed runs." * (args.keep is None))
    else:
        print(f"Deleted {amount}." if args.yes else f"Would delete {amount}. Add --yes to do it.")
