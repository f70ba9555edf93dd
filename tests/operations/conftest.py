import shutil

import pytest

from operations.rig import Command, Service, run_arguments, small_options


@pytest.fixture(scope="package")
def options(tiny_model, tiny_data, tmp_path_factory):
    return small_options(tiny_model, shutil.copy(tiny_data, tmp_path_factory.mktemp("data")))


@pytest.fixture(scope="package")
def service(tmp_path_factory):
    with Service(tmp_path_factory.mktemp("served")) as service:
        yield service


@pytest.fixture(scope="package")
def first_run(options, service, tmp_path_factory):
    home = tmp_path_factory.mktemp("first")
    return home, Command(home, run_arguments(options), service.api).result()


@pytest.fixture
def finished(first_run, home):
    """The result of a completed run, whose store has been moved to this test's home."""
    shutil.copytree(first_run[0], home)
    return first_run[1]


@pytest.fixture
def cli(cli, service, monkeypatch):
    monkeypatch.setenv("PREFECT_API_URL", service.api)
    return cli
