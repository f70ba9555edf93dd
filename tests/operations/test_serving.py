import json
import re
import shutil
import subprocess

import psutil
import pytest
import tiny
from safetensors.numpy import load_file

from operations.rig import (
    BIN,
    PATIENCE,
    Command,
    Service,
    computed,
    environment,
    is_training,
    last_run,
    run_arguments,
    until,
)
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
def tab(service, browser):
    page, requests = browser.new_page(), []
    page.set_default_timeout(60_000)
    page.on("request", lambda request: requests.append(request.url))
    yield page
    assert all(url.startswith((service.url, "data:", "blob:")) for url in requests)


@pytest.fixture
def page(tab):
    tab.set_viewport_size({"width": 1280, "height": 900})
    yield tab
    tab.goto("about:blank")


def choose_from_the_menu(page, action):
    """Leaves the page afterwards, since drawing its graph without a GPU takes a whole core."""
    page.get_by_role("button", name="Open menu").first.click()
    page.get_by_role("menuitem", name=action).click()
    with page.expect_response("**/set_state"):
        page.get_by_role("alertdialog").or_(page.get_by_role("dialog")).get_by_role("button", name=action).click()
    page.goto("about:blank")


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
    assert {each["key"] for each in artifacts} >= {"task-summary", "data-card", "verdict", "probes", "ranks", "loss"}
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
    (task,) = until(lambda: [each for each in service.of_run("task_runs", run) if each["state_type"] == "FAILED"])
    page.goto(f"{service.url}/runs/task-run/{task['id']}")
    page.get_by_text("report failed. To continue: press Retry").wait_for()
    page.get_by_text("Show traceback").first.click()
    page.get_by_text("in produce").first.wait_for()
    assert computed(last_run(service.home)) == {"allocate-fold0"}
    obstacle.unlink()
    page.goto(f"{service.url}/runs/flow-run/{run}")
    choose_from_the_menu(page, "Retry")
    until(lambda: service.state(run)["type"] == "COMPLETED", pause=0.2)
    assert computed(last_run(service.home)) == {"report"}


@pytest.mark.parametrize("width", [390, 1280])
def test_the_first_artifact_is_the_verdict_and_leads_to_the_report(service, deployed, page, width):
    page.set_viewport_size({"width": width, "height": 900})
    artifacts = {each["key"]: each["id"] for each in service.of_run("artifacts", deployed)}
    page.goto(f"{service.url}/artifacts/artifact/{artifacts['probes']}")
    page.wait_for_function("document.querySelector('img[src^=\"data:image/png\"]')?.naturalWidth > 100")
    assert "base64" not in page.inner_text("body")
    page.goto(f"{service.url}/runs/flow-run/{deployed}?tab=Artifacts")
    first = page.locator("a[href*='/artifacts/']").first
    assert "verdict" in first.inner_text()
    first.click()
    page.get_by_role("cell", name="MC1", exact=True).wait_for()
    page.get_by_role("link", name="Open the full report").click()
    page.get_by_text("What to do next").wait_for()


def test_the_graph_is_no_larger_at_80_layers(service, options, cli, tmp_path):
    quick = {"probe.kind": "logistic", "probe.controls": False, "train.epochs": 2, "train.select": "last"}
    quick |= {"train.anchor": 0, "eval.ordinary_limit": 0, "eval.generate": False, "data.limit": 10}
    model = tiny.save_model(tmp_path / "deep", num_hidden_layers=80)
    result = cli(*run_arguments(options | quick | {"model.name": model})).json
    assert sum(name.startswith("probe") for name in computed(result)) == 160
    run = Runs(Store()).get("last").flow_run
    until(lambda: any(each["name"] == "report" for each in service.of_run("task_runs", run)))
    names = [each["name"] for each in service.of_run("task_runs", run)]
    assert [name for name in names if name.startswith("probe")] == ["probe-fold0"] and len(names) < 20


def test_the_sweep_form_takes_over(service, page):
    page.set_viewport_size({"width": 390, "height": 900})
    page.goto(f"{service.url}/deployments/deployment/{service.deployment('sweep')['id']}/run")
    page.get_by_role("tab", name="str").nth(2).click()
    page.get_by_role("tabpanel", name="str").get_by_role("textbox").fill("allocate.sharpness=0, 2\ntrain.epoch=1,2")
    with page.expect_response("**/create_flow_run") as response:
        page.get_by_role("button", name="Submit").click()
    assert (
        "unknown option train.epoch; did you mean train.epochs" in service.ended(response.value.json()["id"])["message"]
    )


def test_the_form_sends_only_what_was_typed(service, page):
    deployment = service.deployment("full")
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


def test_a_run_shows_its_progress_and_can_be_paused_resumed_and_cancelled(service, deployed, options, page):
    def steps():
        return len(json.loads(load_file(checkpoint)["history"].tobytes())["losses"])

    def stopped():
        return last_run(service.home)["status"] == "interrupted"

    # It continues from the newest run, which on Resume is this one itself.
    Command(service.home, run_arguments(options), service.api).result()
    run = service.submit(options=options | {"train.epochs": 1000}, adapter="last")
    checkpoint = until(lambda: next(service.home.glob("work/*/checkpoint.safetensors"), None))
    page.goto(f"{service.url}/runs/flow-run/{run}")
    status = page.get_by_role("navigation", name="breadcrumb").get_by_text(
        re.compile(r"left, [\d,]+ of 4,000 in train")
    )
    page.set_viewport_size({"width": 390, "height": 900})
    shown = status.inner_text()
    page.set_viewport_size({"width": 1280, "height": 900})
    until(lambda: status.inner_text() != shown, pause=0.5)
    choose_from_the_menu(page, "Pause")
    until(stopped)
    assert service.state(run)["name"] == "Suspended"
    assert "left" not in service.client.get(f"/flow_runs/{run}").json()["name"]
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
