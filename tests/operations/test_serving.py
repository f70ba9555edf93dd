import json
import re
import shutil
import subprocess

import psutil
import pytest
from safetensors.numpy import load_file

from operations.rig import BIN, PATIENCE, Service, computed, environment, is_training, last_run, run_arguments, until
from ralfit.flows.ui import text
from ralfit.storage.runs import Runs
from ralfit.storage.store import Store


@pytest.fixture(scope="module")
def deployed(service, options):
    """The id of a run that was started from a second shell."""
    flat = [f"model={options['model.name']}", f"data={options['data.source']}", f"options={json.dumps(options)}"]
    shell = service.prefect("deployment", "run", "ralfit/full", "--watch", *(f"--param={each}" for each in flat))
    done = subprocess.run(**shell, capture_output=True, text=True, timeout=PATIENCE)
    assert done.returncode == 0, done.stdout + done.stderr
    return Runs(Store(service.home)).get("last").flow_run


@pytest.fixture(scope="module")
def page(service, browser):
    page, requests = browser.new_page(), []
    page.set_default_timeout(60_000)
    page.on("request", lambda request: requests.append(request.url))
    yield page
    assert all(url.startswith((service.url, "data:", "blob:")) for url in requests)


def test_a_run_has_true_edges_progress_and_summaries(service, deployed, first_run):
    def finished_tasks():
        tasks = [task for task in service.of_run("task_runs", deployed) if task["state_type"] == "COMPLETED"]
        # The four probes share one.
        return len(tasks) == len(first_run[1]["tasks"]) - 3 and tasks

    tasks = until(finished_tasks)
    names = {task["id"]: task["name"] for task in tasks}
    parents = {t["name"]: {names[each["id"]] for edges in t["task_inputs"].values() for each in edges} for t in tasks}
    assert parents["probe-fold0"] == {"extract-fold0", "extract-modules"}
    assert parents["allocate-fold0"] == {"extract-modules"} | {name for name in parents if name.startswith("probe")}
    assert parents["evaluate-tuned-answers-fold0"] == {"dataset", "train-fold0", "extract-modules"}
    artifacts = service.of_run("artifacts", deployed)
    assert {each["key"] for each in artifacts} >= {"task-summary", "data-card", "results", "probes", "ranks", "loss"}
    bars = {names.get(each["task_run_id"]): each["data"] for each in artifacts if each["type"] == "progress"}
    assert {"extract-fold0", "train-fold0", "evaluate-base-answers-fold0"} <= set(bars)
    assert set(bars.values()) == {100}


def test_a_command_finds_the_server_of_its_store(service, deployed, options):
    command = [BIN / "ralfit", *run_arguments(options)]
    done = subprocess.run(command, env=environment(service.home), capture_output=True, text=True, check=True)
    assert f"watch it at {service.url}" in done.stderr
    assert not computed(json.loads(done.stdout))


def test_retry_in_the_browser_redoes_only_what_failed(service, deployed, options, page):
    obstacle = service.home / "artifacts" / "report"
    shutil.rmtree(obstacle)
    obstacle.touch()
    run = service.submit(options=options, rerun=["allocate-fold0"])
    assert re.search("report failed.*press Retry", service.ended(run)["message"])
    until(
        lambda: any(
            "Traceback" in each["message"]
            for each in service.post("/logs/filter", logs={"flow_run_id": {"any_": [run]}})
            if each["task_run_id"]
        )
    )
    assert computed(last_run(service.home)) == {"allocate-fold0"}
    obstacle.unlink()
    page.goto(f"{service.url}/runs/flow-run/{run}")
    page.get_by_role("button", name="Open menu").first.click()
    page.get_by_role("menuitem", name="Retry").click()
    page.get_by_role("alertdialog").get_by_role("button", name="Retry").click()
    until(lambda: service.state(run)["type"] == "COMPLETED", pause=0.2)
    assert computed(last_run(service.home)) == {"report"}


def test_the_browser_finds_tasks_and_artifacts(service, deployed, page):
    page.goto(f"{service.url}/runs/flow-run/{deployed}")
    page.get_by_role("tab", name="Task Runs").click()
    page.get_by_role("link", name="evaluate-tuned-answers-fold0").wait_for()
    page.get_by_role("tab", name="Artifacts").click()
    page.get_by_text("data-card", exact=True).wait_for()
    artifacts = {each["key"]: each["id"] for each in service.of_run("artifacts", deployed)}
    page.goto(f"{service.url}/artifacts/artifact/{artifacts['results']}")
    page.get_by_role("cell", name="MC1", exact=True).wait_for()
    report = page.get_by_role("link", name="Open the full report").get_attribute("href")
    assert "What to do next" in service.client.get(report).text
    page.goto(f"{service.url}/artifacts/artifact/{artifacts['probes']}")
    page.wait_for_function("document.querySelector('img[src^=\"data:image/png\"]')?.naturalWidth > 100")
    assert "base64" not in page.inner_text("body")


def test_the_form_sends_only_what_was_typed(service, page):
    deployment = service.client.get("/deployments/name/ralfit/full").json()
    fields = deployment["parameter_openapi_schema"]["properties"]
    assert all(field["description"] for field in fields.values())
    assert fields["folds"]["anyOf"][0] == {"type": "integer", "minimum": 1, "maximum": 100}
    page.goto(f"{service.url}/deployments/deployment/{deployment['id']}/run")
    page.get_by_role("textbox", name="recipe").fill("missing.toml")
    page.get_by_role("tab", name="dict").click()
    page.get_by_role("spinbutton", name="train.epochs").fill("2")
    with page.expect_response("**/create_flow_run") as response:
        page.get_by_role("button", name="Submit").click()
    run = response.value.json()
    assert {name: value for name, value in run["parameters"].items() if value} == {
        "recipe": "missing.toml",
        "options": {"train.epochs": 2},
    }
    assert "no recipe" in service.ended(run["id"])["message"]


def test_a_rerun_parameter_that_matches_nothing_fails_before_any_task(service, deployed, options):
    run = service.submit(options=options | {"train.beta": 0.7}, rerun=["allocate"])
    assert "did you mean allocate-fold0" in service.ended(run)["message"]
    assert last_run(service.home)["tasks"] == []


def test_pause_stops_the_work_resume_continues_it_and_cancel_ends_it(service, deployed, options, page):
    def steps():
        return len(json.loads(load_file(checkpoint)["history"].tobytes())["losses"])

    def stopped():
        return last_run(service.home)["status"] == "interrupted"

    run = service.submit(options=options | {"train.epochs": 1000})
    checkpoint = until(lambda: next(service.home.glob("work/*/checkpoint.safetensors"), None))
    page.goto(f"{service.url}/runs/flow-run/{run}")
    page.get_by_role("button", name="Open menu").first.click()
    page.get_by_role("menuitem", name="Pause").click()
    page.get_by_role("alertdialog").or_(page.get_by_role("dialog")).get_by_role("button", name="Pause").click()
    until(stopped)
    assert service.state(run)["name"] == "Suspended"
    paused_at, written = steps(), checkpoint.stat().st_mtime_ns
    service.post(f"/flow_runs/{run}/resume")
    until(lambda: checkpoint.stat().st_mtime_ns > written)
    assert steps() > paused_at
    service.cancel(run)
    assert service.ended(run)["type"] == "CANCELLED"
    until(stopped)


@pytest.mark.parametrize("header", [{"Origin": "https://other.example"}, {"Origin": "null"}, {"Host": "other.example"}])
def test_other_origins_are_refused(service, header):
    assert service.client.post("/flow_runs/filter", headers={"Origin": service.url}).status_code == 200
    assert service.client.post("/flow_runs/filter", headers=header).status_code == 403


def test_a_password_is_enforced_and_stopping_ends_every_process(finished, options, home):
    with Service(home, PREFECT_SERVER_API_AUTH_STRING="user:secret") as service:
        assert service.client.post("/flow_runs/filter").status_code == 401
        assert service.client.get(f"{service.url}/reports/last").status_code == 401
        assert "secret" not in service.log.read_text()
        service.client.auth = ("user", "secret")
        assert service.client.get(f"{service.url}/reports/last").status_code == 200
        service.submit(options=options | {"train.epochs": 1000})
        until(lambda: is_training(home))
        children = psutil.Process(service.process.pid).children(recursive=True)
    assert service.process.returncode == 0
    assert not any(child.is_running() for child in children)
    assert last_run(home)["status"] == "interrupted"


def test_users_text_stays_text_in_markdown():
    assert text("a | `b`\n![x](y) <img>") == "`a \\| 'b' ![x](y) <img>`"
