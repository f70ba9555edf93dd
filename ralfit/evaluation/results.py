"""What an evaluation finds, in the shape in which it is stored and printed as JSON."""

from typing import Literal, NotRequired, TypedDict

Metrics = dict[str, float]
Bounds = list[float]  # the two ends of a 95% interval
Setting = str | float | bool | list[str] | list[float] | None  # an option's value


class Interval(TypedDict):
    base: Bounds
    tuned: Bounds
    change: Bounds
    items: int


class Verdict(TypedDict):
    grade: Literal["good", "mixed", "bad", "unclear"]
    headline: str
    findings: list[str]
    advice: NotRequired[str]  # what to do next
    improved: list[str]  # these two name metrics
    worse: list[str]


class Example(TypedDict):
    """A question with what both models wrote, and the grade of each."""

    id: str
    question: str
    base: str
    base_grade: str
    tuned: str
    tuned_grade: str


class Change(TypedDict):
    value: float
    interval: Bounds | None
    moved: int  # 1 or -1 beyond noise, else 0
    seeds: NotRequired[list[float]]


class Contrast(Change):
    first: str
    second: str
    metric: str


class Row(TypedDict, total=False):
    """A line of a comparison, a sweep or the study. docs/experiments.md defines the keys."""

    name: str
    metrics: Metrics
    failed: bool
    settings: dict[str, Setting]
    questions: int
    intervals: dict[str, Bounds]
    seeds: dict[str, Metrics]
    seed_sd: Metrics
    variance: Metrics
    base: str
    gain: dict[str, Change]
    against: str
    difference: dict[str, Change]
    parameters: int
    train_seconds: float
    score_seconds: float
    sizes: dict[str, int]


class Summary(TypedDict, total=False):
    """What summary.json holds. A run has metrics by side (`base`, `tuned`), and an experiment has rows."""

    questions: int
    metrics: dict[str, Metrics]
    intervals: dict[str, Interval]
    verdict: Verdict
    categories: dict[str, dict[str, Metrics]]
    category_intervals: dict[str, dict[str, Interval]]
    baselines: dict[str, Metrics]  # `told_to_decline` and `confidence_cutoff`, both of the base model
    examples: list[Example]
    notices: list[str]
    probes: Metrics
    parameters: int | None
    rows: list[Row]
    contrasts: list[Contrast]
    findings: list[str]
    at_chance: bool  # of the multiple-choice study


class RunResult(Summary, total=False):
    """What `--json` prints for a run."""

    run: str
    flow: str
    status: str
    tasks: list[dict[str, str | float | None]]
    ranks: list[dict[str, int]]
    adapters: list[str]
    policies: list[str]
    report: str | None
