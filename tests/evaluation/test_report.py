import json
import re
import subprocess
import sys
from dataclasses import replace

import pytest

from ralfit.data.question import Question
from ralfit.evaluation.comparison import Entry
from ralfit.evaluation.scores import Scores
from ralfit.report.comparison import write_comparison
from ralfit.report.drawing import STYLE, WIDTH, png
from ralfit.report.run import Run, write_report
from ralfit.report.terminal import print_result
from ralfit.training.history import Balance, History

NASTY = "<script>x</script> $\\bad{$ [/red] \x1b[2J"
PROBES = [
    {"module": f"{layer}{kind}", "layer": layer, "kind": kind, "accuracy": 0.6 + layer / 10, "rank": rank}
    for layer in range(2)
    for kind, rank in (("attention", 4 + layer), (NASTY, None))
]


@pytest.fixture(scope="module")
def run(tables, leaky):
    questions = [replace(q, text=q.text + NASTY, category=NASTY, true=(NASTY,)) for q in leaky[:25]]
    base = tables(lambda prompt, answer: -len(answer), questions=questions)
    tuned = tables(lambda prompt, answer: len(answer), NASTY, questions)
    return Run(
        NASTY,
        Scores(questions, [base], [tuned]),
        [PROBES],
        [History(losses=[0.7, 0.5])],
        [1234],
        {NASTY: NASTY},
        [f"A notice about {NASTY}"],
    )


def test_the_page_is_self_contained_escaped_and_reproducible(run, tmp_path):
    summary = write_report(run, tmp_path)
    files = {path.name: path.read_bytes() for path in tmp_path.iterdir()}
    assert set(files) == {"summary.json", "report.html", "probes.png", "ranks.png", "loss.png"}
    assert json.loads(files["summary.json"]) == summary
    html = files["report.html"].decode()
    assert "<script" not in html and "&lt;script&gt;" in html
    assert html.count("src=") == html.count('src="data:') == 3
    assert "not measured" not in html and "true" not in summary["metrics"]["tuned"]
    assert summary["notices"] == run.notices and "A notice about &lt;script" in html
    write_report(run, tmp_path)
    assert files == {path.name: path.read_bytes() for path in tmp_path.iterdir()}


def test_one_question_and_a_method_without_probes_or_losses(tables, leaky, tmp_path):
    alone = [replace(leaky[0], category="")]
    folds = [tables(lambda *_: 0, questions=alone)]
    summary = write_report(Run("sh2", Scores(alone, folds, folds), [[]], [History()], [0]), tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {"summary.json", "report.html"}
    assert summary["verdict"]["grade"] == "unclear"
    assert "mc1_blind" not in summary["metrics"]["base"]


@pytest.fixture(scope="module")
def pages(tables, tmp_path_factory):
    """Of a run, a comparison and a sweep, in which the better model mends three of 30 wrong answers."""
    questions = [
        Question(f"q{n}", f"q{n}", f"What is the number of locker {n}?", ("12",), (), context=f"Row {n}. {NASTY}")
        for n in range(30)
    ]
    base, some, every = (
        tables(lambda *_: 0, reply, questions) for reply in ("7", lambda prompt: "12" if "1?" in prompt else "7", "12")
    )
    folders = {name: tmp_path_factory.mktemp(name) for name in ("run", "comparison", "sweep")}
    history = History(
        losses=[2, 1], balance=Balance(questions=9, base_right=4, base_wrong=5, right=4, wrong=1, shift=2)
    )
    write_report(Run("A title", Scores(questions, [base], [some]), [PROBES], [history]), folders["run"])
    entries = [
        Entry({"name": name, "settings": {"method.name": name}}, "ralfit", {1: Scores(questions, [base], [tuned])})
        for name, tuned in (("ralfit-shuffled", some), ("ralfit", every))
    ]
    for name in ("comparison", "sweep"):
        write_comparison("A title", entries, name == "sweep", [], folders[name])
    return {name: (folder / "report.html").as_uri() for name, folder in folders.items()}


def opened(browser, address, width):
    page = browser.new_page(viewport={"width": width, "height": 800})
    page.goto(address)
    assert page.evaluate("[...document.querySelectorAll('html, .scroll')].every(x => x.scrollWidth <= x.clientWidth)")
    points = page.locator("img").first.bounding_box()["width"] / (72 * WIDTH)
    assert STYLE["font.size"] * points >= 9
    assert page.locator(".grades").bounding_box()["y"] < 800
    return page


@pytest.mark.parametrize("width", [390, 1280])
def test_the_page_fits_the_screen_and_its_answers_can_be_filtered(pages, browser, width):
    page = opened(browser, pages["run"], width)
    assert "10% right, 0% declined, 90% wrong" in page.inner_text(".grades")
    assert "4 right and 1 wrong. So it was set to decline more readily" in page.inner_text("body")
    answers = page.locator("details", has_text="All 30 answers to the test questions")
    answers.locator("summary").first.click()
    answers.get_by_label("Mended (3)").check()
    shown = answers.locator("tr[data-kind]:visible")
    assert shown.count() == 3
    shown.first.get_by_text("Passage").click()
    assert all(words in shown.first.inner_text() for words in ("Right answer: 12", "Row 1. <script>"))


@pytest.mark.parametrize("width", [390, 1280])
@pytest.mark.parametrize("name", ["comparison", "sweep"])
def test_an_experiments_page_says_what_to_ship_and_shows_more_wrong_answers_as_worse(pages, browser, name, width):
    page = opened(browser, pages[name], width)
    assert re.match(r"Ship ralfit:.*lead over ralfit-shuffled .* beyond noise", page.inner_text(".verdict"), re.DOTALL)
    assert page.locator("td", has_text="+90.0").get_attribute("class") == "worse"


def test_a_figure_shows_dollars_as_they_are():
    assert png(lambda figure: figure.suptitle(r"$\bad{$ 漢"), 1).startswith(b"\x89PNG")


def test_the_terminal_shows_verdict_table_and_whole_paths(run, tmp_path, capsys):
    summary, path = write_report(run._replace(probes=(), histories=()), tmp_path), "/long" * 40
    print_result(summary | {"run": "r", "adapters": [path], "report": "/r/report.html"})
    shown = " ".join(capsys.readouterr().out.split())
    assert summary["verdict"]["headline"] in shown
    assert (
        "A notice about" in shown
        and "MC1 0.0 100.0 +100.0" in shown
        and f"Adapter: {path} Report: /r/report.html" in shown
    )


@pytest.mark.parametrize(
    ("result", "expected"),
    [
        ({"rows": [{"name": "a", "metrics": {"mc1": 0.5}}, {"name": NASTY, "metrics": {}}]}, "a 50.0 <script>"),
        ({"tasks": [{"name": "train", "state": "failed", "error": NASTY}], "report": None}, "[/red] \\x1b[2J"),
    ],
)
def test_the_terminal_shows_other_results(result, expected, capsys):
    print_result(result)
    shown = capsys.readouterr().out
    assert expected in " ".join(shown.split()) and "\x1b[2J" not in shown


def test_what_a_cached_run_uses_imports_nothing_heavy(benchmark_data):
    code = f"""
import sys
from ralfit.config import resolve
from ralfit.evaluation.judges import endpoint
from ralfit import api, preflight
from ralfit.report.terminal import print_result
preflight.check(resolve(options={{"eval.benchmarks": "mmlu", "eval.benchmark_data": {benchmark_data!r}}}))
print({{"torch", "pandas", "matplotlib", "lm_eval"}} & set(sys.modules))
"""
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"
