"""A self-contained HTML page, built block by block. All text is escaped, and the page loads and runs nothing."""

import json
from base64 import b64encode
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from ralfit.evaluation.results import Metrics, Row, Summary


class Cell(NamedTuple):
    text: str
    note: str = ""  # smaller, beside the text: an interval
    tone: int = 0  # 1 better, -1 worse
    passage: str = ""  # folded, below the text


class Page:
    def __init__(self, title: str, subtitle: str = "") -> None:
        self.title, self.subtitle = title, subtitle
        self.blocks: list[dict[str, Any]] = []
        self.figures: dict[str, bytes] = {}

    def verdict(self, grade: str, headline: str, findings: Sequence[str] = (), advice: str = "") -> None:
        """`grade` is good, mixed, bad or unclear, or empty for a conclusion that grades nothing."""
        words, _, command = advice.partition(": ralfit ")
        parts = {"advice": f"{words}:" if command else words, "command": command and f"ralfit {command}"}
        self.blocks.append({"kind": "verdict", "grade": grade, "headline": headline, "findings": findings} | parts)

    def notices(self, notices: Sequence[str]) -> None:
        if notices:
            self.blocks.append({"kind": "notices", "notices": notices})

    def grades(self, models: Mapping[str, Metrics]) -> None:
        """A bar for each model, divided into its right, declined and wrong answers."""
        self.blocks.append({"kind": "grades", "models": models})

    def failures(self, rows: Iterable[Row]) -> None:
        if failed := [row["name"] for row in rows if not row["metrics"]]:
            self.verdict("mixed", "Some rows failed and are left out. `ralfit rerun` continues them.", failed)

    def heading(self, text: str) -> None:
        self.blocks.append({"kind": "heading", "text": text})

    def paragraph(self, text: str, strong: bool = False) -> None:
        self.blocks.append({"kind": "paragraph", "text": text, "strong": strong})

    def table(
        self,
        headings: Sequence[str],
        rows: Iterable[Sequence[object]],
        prose: bool = False,
        folded: str = "",
        kinds: Sequence[str] = (),
    ) -> None:
        """Columns after the first hold numbers, unless `prose`. A `folded` table opens with a click on that label.

        `kinds` names each row's kind, by which the reader can filter them.
        """
        cells = [[cell if isinstance(cell, Cell) else Cell(str(cell)) for cell in row] for row in rows]
        self.blocks.append(
            {"kind": "table", "headings": headings, "rows": cells, "prose": prose, "folded": folded, "kinds": kinds}
        )

    def figure(self, name: str, png: bytes, caption: str) -> None:
        self.figures[name] = png
        self.blocks.append({"kind": "figure", "data": b64encode(png).decode(), "caption": caption})

    def save(self, folder: Path, summary: Summary) -> None:
        """Writes report.html, each figure as a file too, and summary.json."""
        (folder / "summary.json").write_text(json.dumps(summary, indent=2, allow_nan=False))
        for name, png in self.figures.items():
            (folder / f"{name}.png").write_bytes(png)
        loader = FileSystemLoader(Path(__file__).parent)
        templates = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
        html = templates.get_template("page.html.jinja").render(vars(self))
        (folder / "report.html").write_text(html, encoding="utf-8", errors="replace")
