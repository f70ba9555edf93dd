"""The tutorial's own commands, on a tiny model."""

import re
import shlex
from pathlib import Path

import pytest
import tiny

from shipping.servers import missing, serve

PAGE = (Path(__file__).parents[2] / "docs/tutorial.md").read_text(encoding="utf-8")
MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


def test_the_tutorial_leads_from_a_spreadsheet_to_ollama(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = tiny.save_model(tmp_path / "model")
    rows = [f"Shelf {each.id} holds {each.true[0]}.,{each.text},{each.true[0]}\n" for each in tiny.questions()]
    Path("faq.csv").write_text("".join([*blocks("csv"), *rows]))
    *ours, importing, asking = blocks("sh")
    for command in ours:
        done = cli(*shlex.split(command.replace(MODEL, str(model)))[1:])
        assert done.code == 0, done.err
    download, create = importing.splitlines()
    assert create in done.out.splitlines()
    copy = next(line for line in done.out.splitlines() if line.startswith("cp "))  # a local model needs no download
    assert copy.split()[-1] == download.split()[-1]

    if reason := missing("ollama"):
        pytest.skip(f"the steps up to the export pass, but {reason}")
    with Path("faq-model/Modelfile").open("a") as modelfile:
        modelfile.write("PARAMETER num_predict 8\nPARAMETER num_thread 1\n")  # a random model never stops
    answer, _ = serve("ollama serve", "\n".join([copy, create, asking]), [], tmp_path)
    assert answer.strip()
