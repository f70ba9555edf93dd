"""The tutorial's own commands, on a tiny model, from a wheel that is installed outside the checkout."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest
import tiny

from shipping.servers import missing, serve

ROOT = Path(__file__).parents[2]
FOLDERS = ("ralfit", "cli", "deployments", "flows", "runtime", "storage", "tasks")
PAGE = (ROOT / "docs/tutorial.md").read_text(encoding="utf-8")
MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


@pytest.fixture
def installed(tmp_path):
    """The command of a wheel that holds every file of the source."""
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
    return home / "bin/ralfit"


def test_the_tutorial_leads_from_a_spreadsheet_to_ollama(installed, tmp_path):
    work, model = tmp_path / "work", tiny.save_model(tmp_path / "model")
    (work / "flows").mkdir(parents=True)
    for name in ("flows/__init__.py", "tasks.py"):
        (work / name).write_text("raise SystemExit('the user\\'s own module was imported')")
    rows = [f"Shelf {each.id} holds {each.true[0]}.,{each.text},{each.true[0]}\n" for each in tiny.questions(24)]
    (work / "faq.csv").write_text("".join([*blocks("csv"), *rows]))
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("PREFECT_", "PYTHONPATH"))}
    *ours, importing, asking = blocks("sh")
    for command in ours:
        words = shlex.split(command.replace(MODEL, str(model)))[1:]
        done = subprocess.run([installed, *words], cwd=work, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
    download, create = importing.splitlines()
    assert create in done.stdout.splitlines()
    copy = next(line for line in done.stdout.splitlines() if line.startswith("cp "))  # a local model needs no download
    assert copy.split()[-1] == download.split()[-1]

    if reason := missing("ollama"):
        pytest.skip(f"the steps up to the export pass, but {reason}")
    with (work / "faq-model/Modelfile").open("a") as modelfile:
        modelfile.write("PARAMETER num_predict 8\nPARAMETER num_thread 1\n")  # a random model never stops
    answer, _ = serve("ollama serve", "\n".join([copy, create, asking]), [], work)
    assert answer.strip()
