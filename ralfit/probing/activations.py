"""Each module's last-token output, streamed to Parquet: a column a module, so a probe reads only its own."""

from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ralfit.config import Config
from ralfit.data.identity import shuffled
from ralfit.data.own_answer import OwnAnswer, is_recall, with_false_answers
from ralfit.data.question import Question
from ralfit.engine.core import Tap
from ralfit.engine.packing import Tree
from ralfit.model.discovery import survey
from ralfit.model.language_model import LanguageModel

MIN_OWN_ANSWERS = 10  # right ones, and as many wrong ones: a probe on fewer measures only noise
ROWS = pa.schema(
    {"question": pa.string(), "group": pa.string()} | dict.fromkeys(("label", "probed", "recall"), pa.bool_())
)


class _Row(NamedTuple):
    question: str
    group: str
    label: bool
    probed: bool = True  # among these rows there are as many true answers as false ones, so chance is 0.5
    recall: bool = False  # the model's own answer to a closed-book question


def extract(
    lm: LanguageModel, questions: Sequence[Question], config: Config, path: Path, own: Sequence[OwnAnswer] = ()
) -> None:
    """One row per answer: those that the data lists, and the model's own."""
    listed, written = _listed(lm, with_false_answers(questions), config), _own(lm, questions, own, config.seed)
    trees, sites = listed[0] + written[0], survey(lm.engine.model).sites
    rows = pa.Table.from_pylist([row._asdict() for row in listed[1] + written[1]], ROWS)
    taps = {site.name: Tap(site.output) for site in sites}
    windows = lm.engine.activations(trees, list(taps.values()))
    sizes = {site.name: site.shapes[site.output][1] for site in sites}
    write_activations(path, rows, sizes, ([window[tap].numpy() for tap in taps.values()] for window in windows))


def _listed(lm: LanguageModel, questions: Sequence[Question], config: Config) -> tuple[list[Tree], list[_Row]]:
    trees, labels = lm.encoder.labelled(questions, config.train.probe_prompt, config.probe.answers)
    asked = [question for question, tree in zip(questions, trees, strict=True) for _ in tree.branches]
    return trees, [_Row(each.id, each.group, label) for each, label in zip(asked, labels, strict=True)]


def _own(
    lm: LanguageModel, questions: Sequence[Question], own: Sequence[OwnAnswer], seed: int
) -> tuple[list[Tree], list[_Row]]:
    """These are read at the token that ends the turn, since their last word can be any, or be cut off."""
    answers = {answer.question: answer for answer in own}
    asked = [question for question in shuffled(questions, seed, "probe") if question.id in answers]
    right, wrong = ([each.id for each in asked if answers[each.id].grade == grade] for grade in ("right", "wrong"))
    count = min(len(right), len(wrong))
    probed = {*right[:count], *wrong[:count]} if count >= MIN_OWN_ANSWERS else set()
    asked = sorted((each for each in asked if each.id in probed or is_recall(each)), key=lambda each: each.context)
    examples = [lm.encoder.render(each, answers[each.id].style, [answers[each.id].response]) for each in asked]
    rows = [_Row(q.id, q.group, answers[q.id].grade == "right", q.id in probed, is_recall(q)) for q in asked]
    return lm.encoder.trees(examples, terminated=True), rows


def write_activations(
    path: Path, rows: pa.Table, sizes: Mapping[str, int], windows: Iterable[list[np.ndarray]]
) -> None:
    """Each window holds every module's [n, size] values for the next n of the rows."""
    schema = pa.schema([*rows.schema, *(pa.field(name, pa.list_(pa.float32(), size)) for name, size in sizes.items())])
    done = 0
    with pq.ParquetWriter(path, schema, compression="none", use_dictionary=False, write_statistics=False) as writer:
        for window in windows:
            columns = [pa.FixedSizeListArray.from_arrays(values.ravel(), values.shape[1]) for values in window]
            writer.write_table(pa.table([*rows.slice(done, len(window[0])).columns, *columns], schema=schema))
            done += len(window[0])


def read_activations(
    path: Path, modules: Sequence[str], where: str = "probed"
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """[modules, rows, size] features, then each row's label and group, for the rows that column `where` marks."""
    file = pq.ParquetFile(path)
    rows = file.read(["label", "group", where])
    marked, size = np.flatnonzero(rows[where]), file.schema_arrow.field(modules[0]).type.list_size
    features = np.empty((len(modules), len(marked), size), dtype=np.float32)

    def read(name: str, into: np.ndarray) -> None:
        column = pq.ParquetFile(path, metadata=file.metadata).read([name], use_threads=False)[name].combine_chunks()
        column.flatten().to_numpy().reshape(-1, size).take(marked, 0, into, "clip")  # which needs no buffer

    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        list(pool.map(read, modules, features))
    return features, rows["label"].to_numpy()[marked], rows["group"].to_numpy().astype(str)[marked]
