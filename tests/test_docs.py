"""docs/options.md is written from the schema: RALFIT_RECORD=1 writes it again."""

import json
import os
import re
from importlib.metadata import version
from pathlib import Path

import pytest

from ralfit import process
from ralfit.config import Config, resolve
from ralfit.evaluation import catalog

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
OPENING = """# Options

Set any of these with `--set section.key=value`, in a [recipe](recipes.md#your-own-recipe), or in a deployment's
`options`. Lists and `null` are written as JSON. The defaults are those of the `default` recipe.

| Option | Default | Meaning |
|---|---|---|
"""


def rows(config):
    for key, value, meaning in config.described():
        yield f"| `{key}` | {'' if value is None else f'`{json.dumps(value)}`'} | {meaning} |\n"


def test_the_options_page_is_the_schema():
    page, expected = ROOT / "docs" / "options.md", OPENING + "".join(rows(Config()))
    if os.environ.get("RALFIT_RECORD"):
        page.write_text(expected, encoding="utf-8")
    assert page.read_text(encoding="utf-8") == expected


def test_every_option_is_described():
    assert [option.key for option in Config().described() if not option.meaning] == []


def test_links_lead_somewhere():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8"))]
    assert links
    assert [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []


def test_the_recipe_examples_are_valid(tmp_path):
    examples = [each for page in PAGES for each in re.findall(r"```toml\n(.*?)```", page.read_text("utf-8"), re.DOTALL)]
    for example in examples:
        (tmp_path / "recipe.toml").write_text(example)
        assert isinstance(resolve(str(tmp_path / "recipe.toml")), Config)
    assert examples


def test_the_options_command_lists_them_and_the_version_is_the_packages(cli):
    assert "data.decline" in cli("options", "decline").out and "train.beta" not in cli("options", "decline").out
    assert cli("--version").out == f"ralfit {version('ralfit')}\n"


def test_the_shell_completes_flags(cli, monkeypatch, capsys):
    for name, value in {
        "_RALFIT_COMPLETE": "bash_complete",
        "COMP_WORDS": "ralfit run --dry",
        "COMP_CWORD": "2",
    }.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(SystemExit):
        cli()
    assert capsys.readouterr().out == "plain,--dry-run\n"


def test_the_architecture_pages_new_metric_and_new_stage_work(cli, tiny_model, tiny_data, home, monkeypatch):
    process.configure_prefect(home / "prefect")
    from ralfit.flows.pipeline import Pipeline
    from ralfit.tasks.dataset import part

    names = {}
    for example in re.findall(r"```python\n(.*?)```", (ROOT / "docs/architecture.md").read_text("utf-8"), re.DOTALL):
        exec(example, names)
    monkeypatch.setattr(catalog, "MEASURES", [*catalog.MEASURES, names["MEASURE"]])
    monkeypatch.setitem(catalog.METRICS, "long_answers", names["METRICS"]["long_answers"])
    folds = Pipeline.folds

    def with_count(self, data):
        self.call(names["count"], "count{}", questions=data.only(part(0, "train")))
        return folds(self, data)

    monkeypatch.setattr(Pipeline, "folds", with_count)
    quick = ["method.name=red", "train.epochs=1", "eval.ordinary_limit=0", "eval.generate_tokens=2"]
    result = cli(
        "run", "--recipe", "paper", "--folds", 1, "--model", tiny_model, "--data", tiny_data, "--json", "--set", *quick
    ).json
    assert result["intervals"]["long_answers"]["tuned"] == [0, 0]
    assert "Long answers" in Path(result["report"]).read_text()
    stored = next(task["path"] for task in result["tasks"] if task["name"] == "count")
    assert json.loads(Path(stored, "count.json").read_text()) == {"declines": 0}
