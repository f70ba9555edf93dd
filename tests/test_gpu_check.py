"""`.ci/run` runs the whole of `make gpu-check` at tiny size."""

import json
import os
import signal
from functools import partial
from pathlib import Path


def test_the_check_goes_on_after_an_error_a_crash_and_a_hang(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "benchmarks")
    from gpu_check import Step, run_steps

    out, fine = tmp_path / "result.json", partial(dict, answer=1)
    works = {"error": partial(int, "x"), "crash": partial(os._exit, 1), "fine": fine}
    results = run_steps([Step(name, 1, work) for name, work in works.items()], 600, out)
    assert [each["status"] for each in results] == ["failed", "failed", "passed"]
    assert "ValueError" in results[0]["error"] and results[2]["answer"] == 1
    assert json.loads(out.read_text()) == results
    results = run_steps([Step("hang", 1, signal.pause)] * 2, 0.2, out)
    assert [each["status"] for each in results] == ["out of time"] * 2
