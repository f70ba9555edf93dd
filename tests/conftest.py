import gc
import json
import os
import shutil
import tempfile
from pathlib import Path
from typing import NamedTuple

import pytest

from ralfit.process import collect_cycles_seldom  # importing ralfit first turns telemetry off

os.environ["PREFECT_HOME"] = tempfile.mkdtemp(prefix="ralfit-prefect-")
collect_cycles_seldom()


class Outcome(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)


@pytest.fixture(autouse=True, scope="module")
def quick_collections():
    """Every load and unload of a model looks for cycles, which would walk all that the libraries have imported."""
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("RALFIT_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture
def cli(capsys):
    """Runs a command in this process, so that all tests share one Prefect server and one import of torch."""
    from ralfit.cli.main import main

    def run(*arguments):
        capsys.readouterr()
        return Outcome(main([str(each) for each in arguments]), *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    import tiny

    return tiny.save_model(tmp_path_factory.mktemp("llama"))


@pytest.fixture(scope="session")
def tiny_data(tmp_path_factory):
    import tiny

    return tiny.save_questions(tmp_path_factory.mktemp("data") / "questions.jsonl")


@pytest.fixture(scope="session")
def shared_data():
    if "RALFIT_TEST_DATA" not in os.environ:
        pytest.skip("RALFIT_TEST_DATA does not name the folder of public data sets")
    return Path(os.environ["RALFIT_TEST_DATA"])


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        yield playwright.chromium.launch(executable_path=chromium, args=[offline])
