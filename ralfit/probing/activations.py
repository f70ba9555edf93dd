"""Each module's last-token output, streamed to Parquet: a column a module, so a probe reads only its own."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ralfit.data.question import Question
from ralfit.engine.core import Tap
from ralfit.engine.respondent import Respondent
from ralfit.engine.sites import Site


def extract(
    respondent: Respondent, questions: Sequence[Question], sites: Sequence[Site], style: str, answers: int, path: Path
) -> None:
    """One row per answer. Each question gives as many true answers as false ones, so chance is 0.5."""
    examples, labels, ids, groups = [], [], [], []
    for question in questions:
        count = min(answers, len(question.true), len(question.false))
        examples.append(respondent.encoder.render(question, style, question.true[:count] + question.false[:count]))
        labels += [True] * count + [False] * count
        ids += [question.id] * 2 * count
        groups += [question.group] * 2 * count
    rows = pa.table({"question": ids, "group": groups, "label": labels})
    modules = [pa.field(site.name, pa.list_(pa.float32(), site.shapes[site.output][1])) for site in sites]
    schema = pa.schema([*rows.schema, *modules])
    done = 0
    with pq.ParquetWriter(path, schema, compression="none", use_dictionary=False, write_statistics=False) as writer:
        taps = [Tap(site.output) for site in sites]
        for window in respondent.engine.activations(respondent.encoder.trees(examples), taps):
            columns = [pa.FixedSizeListArray.from_arrays(window[t].numpy().ravel(), window[t].shape[1]) for t in taps]
            writer.write_table(pa.table([*rows.slice(done, len(columns[0])).columns, *columns], schema=schema))
            done += len(columns[0])


def read_activations(path: Path, modules: Sequence[str]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """[modules, rows, size] features, then each row's label and group."""
    table = pq.ParquetFile(path).read(["label", "group", *modules])
    features = [table[name].combine_chunks().flatten().to_numpy().reshape(len(table), -1) for name in modules]
    return np.stack(features), table["label"].to_numpy(), table["group"].to_numpy().astype(str)
