import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from operations.rig import BIN, PATIENCE, BareServer, computed, contents, environment, last_run, run_arguments

# A network with loopback only, and processes that all end with the first.
ISOLATED = ["unshare", "--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]


def test_a_sweep_on_ray_gives_the_local_results_and_survives_a_killed_worker(options, cli, tmp_path):
    pytest.importorskip("prefect_ray")
    if not (shutil.which("unshare") and shutil.which("ip")) or subprocess.run([*ISOLATED, "true"]).returncode:
        pytest.skip("cannot make a network namespace, and Ray is started nowhere else")
    arguments = [*run_arguments(options, "sweep"), "--over", "allocate.sharpness=0,1", "--seeds", "42"]
    local = cli(*arguments).json
    (tmp_path / "ray_bootstrap_config.yaml").touch()
    with tempfile.TemporaryDirectory() as sockets:  # their paths must be short
        quiet = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_TMPDIR": sockets}
        settings = quiet | {"HOME": str(tmp_path), "PYTHONPATH": str(Path(__file__).parents[1])}
        script = ["sh", "-c", 'ip link set lo up && "$@"', "sh", sys.executable, "-m", "operations.on_ray"]
        done = subprocess.run(
            [*ISOLATED, *script, *arguments],
            env=environment(tmp_path / "shared", **settings),
            capture_output=True,
            text=True,
            timeout=3 * PATIENCE,
        )
    assert done.returncode == 0, done.stderr
    assert "killed a worker node" in done.stderr
    assert "the driver imported torch: False" in done.stderr
    spread = json.loads(done.stdout)
    assert len(computed(spread)) > 20
    assert contents(spread).keys() == contents(local).keys()
    for ours, theirs in zip(spread["rows"], local["rows"], strict=True):
        assert ours["metrics"] == pytest.approx(theirs["metrics"], abs=1e-4)  # thread counts may differ


def test_the_packaged_prefect_yaml_runs_on_a_worker(options, home, tmp_path):
    (tmp_path / "prefect.yaml").write_bytes(subprocess.check_output([BIN / "ralfit", "prefect-yaml"]))
    with BareServer(tmp_path / "server") as service:

        def prefect(*arguments):
            shell = service.prefect(*arguments, RALFIT_WORK_POOL="gpus", RALFIT_HOME=str(home))
            done = subprocess.run(**shell, cwd=tmp_path, capture_output=True, text=True, timeout=PATIENCE)
            assert done.returncode == 0, done.stdout + done.stderr

        prefect("work-pool", "create", "gpus", "--type", "process")
        prefect("--no-prompt", "deploy", "--all")
        deployments = service.post("/deployments/filter")
        assert {each["name"] for each in deployments if each["work_pool_name"] == "gpus"} == {
            "full",
            "compare",
            "sweep",
            "mcq-study",
            "diffusion-study",
        }
        run = service.submit(options=options)
        prefect("worker", "start", "--pool", "gpus", "--run-once")
        assert service.ended(run)["type"] == "COMPLETED"
    assert {"train-fold0", "report"} <= computed(last_run(home))
