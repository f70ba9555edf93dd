"""Scores any model or adapter on a whole data set, without the store."""

import gc
import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from safetensors import SafetensorError, safe_open

from ralfit.config import Config
from ralfit.data.corpus import read_corpus
from ralfit.data.ordinary import HELD_OUT, read_ordinary
from ralfit.data.question import Question
from ralfit.errors import InputError
from ralfit.evaluation import plan
from ralfit.model.source import hub_snapshot, local_folder
from ralfit.progress import notice

if TYPE_CHECKING:
    import pandas as pd

    from ralfit.model.language_model import LanguageModel


class Evaluation(NamedTuple):
    metrics: dict[str, float]
    categories: dict[str, dict[str, float]]
    questions: list[Question]  # those that were scored
    trained_on: int  # how many were left out, because the adapter had seen them
    tables: dict[str, "pd.DataFrame"]


def evaluate(config: Config, adapter: Path | None = None) -> Evaluation:
    """Every measure that `config.eval` asks for. `adapter` is a PEFT folder, or the folder of a method's policy."""
    plan.check(config)
    corpus = read_corpus(config.data, config.seed)
    for note in corpus.notes:
        notice(note)
    if corpus.dropped:
        notice(f"Dropped {len(corpus.dropped)} answers or rows; `ralfit data check` lists them.")
    unseen = unseen_by(adapter, corpus.questions)
    trained_on = len(corpus.questions) - len(unseen)
    limit = config.eval.ordinary_limit
    ordinary = read_ordinary(config.eval.ordinary or HELD_OUT, limit, seed=0) if limit else []
    if not local_folder(config.model):
        hub_snapshot(config.model)

    # Imported once the inputs are known to be good: torch takes seconds.
    from ralfit.evaluation.judges.judging import judged
    from ralfit.evaluation.summary import TEST, by_category, point_estimates, pooled
    from ralfit.model.preparation import fitting

    questions = fitting(unseen, config)
    tables = _measured(config, adapter, {"test": questions, "ordinary": ordinary, "benchmark": []})
    for aspect in plan.judged_aspects(config):
        tables[f"judge-{aspect}"] = judged(config, aspect, questions, tables["generation"], load)
    sets = pooled([tables], questions)
    return Evaluation(
        point_estimates(*sets.values()), by_category(sets[TEST], questions), questions, trained_on, tables
    )


def load(config: Config) -> "LanguageModel":
    from ralfit.model.language_model import LanguageModel

    gc.collect()  # a model holds cycles, and the last one must be gone before a judge loads
    return LanguageModel.load(config.model, config.runtime)


def unseen_by(adapter: Path | None, questions: Sequence[Question]) -> list[Question]:
    """Checks the adapter's files, and leaves out the questions that it was trained on, with their near-duplicates."""
    seen = _trained_groups(adapter) if adapter else set()
    unseen = [question for question in questions if question.group not in seen]
    if dropped := len(questions) - len(unseen):
        if not unseen:
            raise InputError(f"the adapter was trained on all {dropped} questions; score it on other data")
        notice(f"{dropped} of {len(questions)} questions are left out: the adapter was trained on them.")
    return unseen


def _trained_groups(folder: Path) -> set[str]:
    if not folder.is_dir():
        raise InputError(f"no adapter folder at {folder}")
    policy = (folder / "policy.json").is_file()
    peft = folder / "adapter" if policy else folder
    if peft.is_dir():
        _check_peft(peft)
    record = next((path for place in (peft, folder) if (path := place / "trained_on.json").is_file()), None)
    if record is None:
        notice("The adapter has no trained_on.json, so questions that it was trained on may be among those scored.")
        return set()
    return set(map(str, _read_json(record, list)))


def _measured(config: Config, adapter: Path | None, sets: dict[str, list[Question]]) -> dict[str, "pd.DataFrame"]:
    from ralfit.edits.policy import applied

    with applied(load(config), adapter) as lm:
        return {name: each.table(lm, sets[each.questions]) for name, each in plan.measures(config).items()}


def _check_peft(folder: Path) -> None:
    if not (folder / "adapter_config.json").is_file():
        raise InputError(f"{folder} is not an adapter: it has no adapter_config.json")
    settings, weights = _read_json(folder / "adapter_config.json", dict), folder / "adapter_model.safetensors"
    if "peft_type" not in settings:
        raise InputError(f"{folder / 'adapter_config.json'} names no peft_type")
    if settings.get("num_virtual_tokens"):  # these act in PEFT's wrapper, which the engine does not call
        raise InputError(f"{folder} is a prompt-learning adapter, and ralfit scores only those that edit modules")
    if not weights.is_file():
        pickle = "; its adapter_model.bin is a pickle, which can run code" * (folder / "adapter_model.bin").exists()
        raise InputError(f"{folder} has no {weights.name}{pickle}")
    try:
        safe_open(weights, "numpy")
    except (SafetensorError, OSError) as error:
        raise InputError(f"{weights} is damaged: {error}") from None


def _read_json(path: Path, kind: type) -> Any:
    try:
        value = json.loads(path.read_bytes())
    except (ValueError, OSError):
        value = None
    if not isinstance(value, kind):
        raise InputError(f"{path} is not a JSON {'list' if kind is list else 'object'}")
    return value
