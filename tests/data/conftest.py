import json
import os
from pathlib import Path

import pytest

from ralfit.config.data import DataConfig
from ralfit.data.corpus import read_corpus


@pytest.fixture
def write(tmp_path):
    """Save bytes, text or a list of JSONL records, and return the path."""

    def save(name, content):
        if isinstance(content, list):
            content = "".join(json.dumps(record) + "\n" for record in content)
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def read(write):
    return lambda name, content, **options: read_corpus(DataConfig(source=str(write(name, content)), **options))


@pytest.fixture(scope="session")
def public_data():
    if "RALFIT_TEST_DATA" not in os.environ:
        pytest.skip("RALFIT_TEST_DATA does not name a folder of public data sets")
    return Path(os.environ["RALFIT_TEST_DATA"])
