"""The built wheel, installed outside the checkout and run from a folder that has its own `flows` and `tasks`."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[2]
FOLDERS = ("ralfit", "cli", "deployments", "flows", "runtime", "storage", "tasks")


def test_the_wheel_is_whole_and_runs_anywhere(tmp_path, tiny_model):
    source = tmp_path / "source"
    for folder in FOLDERS:
        shutil.copytree(ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__"))
    expected = {
        f"ralfit/{path.relative_to(source)}".replace("ralfit/ralfit/", "ralfit/") for path in source.rglob("*.*")
    }
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    subprocess.run([sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", tmp_path, source], check=True)
    (wheel,) = tmp_path.glob("*.whl")
    assert {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info" not in name} == expected

    # A new environment that borrows this one's libraries, but not its editable ralfit: .pth files do not nest.
    home = tmp_path / "venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", home], check=True)
    subprocess.run(
        [sys.executable, "-m", "pip", "--python", home / "bin/python", "install", "-q", "--no-deps", wheel], check=True
    )
    (next(home.glob("lib/*/site-packages")) / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    work = tmp_path / "work"
    (work / "flows").mkdir(parents=True)
    for name in ("flows/__init__.py", "tasks.py"):
        (work / name).write_text("raise SystemExit('the user\\'s own module was imported')")
    command = [home / "bin/ralfit", "run", "--model", tiny_model, "--limit", "20", "--json"]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")}
    done = subprocess.run(command, cwd=work, env=environment, check=True, stdout=subprocess.PIPE)
    assert Path(json.loads(done.stdout)["report"]).is_file()
