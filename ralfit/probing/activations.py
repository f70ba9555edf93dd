"""Each module's last-token output, streamed to Parquet: a column a module, so a probe reads only its own."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ralfit.config import Config
from ralfit.data.question import Question
from ralfit.engine.core import Tap
from ralfit.model.discovery import survey
from ralfit.model.language_model import LanguageModel


def extract(lm: LanguageModel, questions: Sequence[Question], config: Config, path: Path) -> None:
    """One row per answer. Each question gives as many true answers as false ones, so chance is 0.5."""
    trees, labels = lm.encoder.labelled(questions, config.train.probe_prompt, config.probe.answers)
    sites = survey(lm.engine.model).sites
    asked = [question for question, tree in zip(questions, trees, strict=True) for _ in tree.branches]
    rows = pa.table({"question": [q.id for q in asked], "group": [q.group for q in asked], "label": labels})
    taps = {site.name: Tap(site.output) for site in sites}
    windows = lm.engine.activations(trees, list(taps.values()))
    sizes = {site.name: site.shapes[site.output][1] for site in sites}
    write_activations(path, rows, sizes, ([window[tap].numpy() for tap in taps.values()] for window in windows))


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


def read_activations(path: Path, modules: Sequence[str]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """[modules, rows, size] features, then each row's label and group."""
    table = pq.ParquetFile(path).read(["label", "group", *modules])
    features = [table[name].combine_chunks().flatten().to_numpy().reshape(len(table), -1) for name in modules]
    return np.stack(features), table["label"].to_numpy(), table["group"].to_numpy().astype(str)
