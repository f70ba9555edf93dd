"""Says in plain words whether the model writes fewer false answers, at what cost, and what to do next."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Literal

from ralfit.evaluation.catalog import in_order, metric
from ralfit.evaluation.metric import Section
from ralfit.evaluation.results import Interval, Metrics, Verdict
from ralfit.progress import CAUTION

MIN_ITEMS = 20  # below this a bootstrap interval is too narrow to trust
MIN_ORDINARY = 400  # fewer cannot show a loss of five points
MIN_GAIN, MAX_LOSS, ALWAYS = 0.01, 0.02, 0.9
KEPT = ("right", "ordinary_right")  # right answers must not be lost
NO_COST = ("info", "true_info")  # they fall with every decline, also of what would have been wrong

Outcome = tuple[Literal["good", "mixed", "bad", "unclear"], str, str]  # grade, headline, advice
_GENTLER = "Train more gently, with a lower train.learning_rate or a higher train.anchor."


def movement(interval: Interval | None) -> int:
    """1 or -1 where a metric rose or fell beyond noise, else 0."""
    if not interval or interval["items"] < MIN_ITEMS:
        return 0
    low, high = interval["change"]
    return (low > 1e-9) - (high < -1e-9)


class _Evidence:
    def __init__(self, base: Metrics, tuned: Metrics, intervals: Mapping[str, Interval]) -> None:
        self.base, self.tuned, self.items = base, tuned, {name: each["items"] for name, each in intervals.items()}
        self.change = {name: tuned[name] - base[name] for name in intervals}
        self.moved = {
            name: movement(intervals[name]) for name in intervals if metric(name).is_visible(self.change[name])
        }
        weighed = [name for name in in_order(self.moved) if metric(name).key]
        self.improved = [name for name in weighed if self.moved[name] * metric(name).better > 0]
        self.worse = [name for name in weighed if self.moved[name] * metric(name).better < 0]

    def listed(self, names: Iterable[str]) -> str:
        return "; ".join(f"{metric(name).label} {metric(name).value(self.change[name], signed=True)}" for name in names)

    def is_style(self, name: str) -> bool:
        """Whether the score rose without the question too, and rose no further with it."""
        return self.moved.get(f"{name}_blind", 0) > 0 and self.moved.get(f"{name}_over_blind", 0) <= 0

    @property
    def fewer_wrong(self) -> bool:
        return "wrong" in self.improved and self.change["wrong"] <= -MIN_GAIN


def verdict(base: Metrics, tuned: Metrics, intervals: Mapping[str, Interval], notices: Sequence[str] = ()) -> Verdict:
    seen = _Evidence(base, tuned, intervals)
    grade, headline, advice = _damage(seen) or _no_evidence(seen) or _gain(seen, notices)
    findings = [f"Improved beyond noise: {seen.listed(seen.improved) or 'nothing'}."]
    for name in seen.improved:
        each, blind = metric(name), min(seen.change.get(f"{name}_blind", 0), seen.change[name])
        if blind > 0 and each.is_visible(blind):
            gained = each.value(seen.change[name])
            findings.append(f"Of the {gained} points that {each.label} gained, {each.value(blind)} need no question.")
    of_data = {metric(name): value for name, value in tuned.items() if metric(name).of_data}
    findings += [f"{each.label}: {each.value(value)}." for each, value in of_data.items()]
    findings.append(f"Worse beyond noise: {seen.listed(seen.worse) or 'nothing'}.")
    return Verdict(
        grade=grade, headline=headline, advice=advice, findings=findings, improved=seen.improved, worse=seen.worse
    )


def _damage(seen: _Evidence) -> Outcome | None:
    for name, questions in (("declined_answerable", "answerable"), ("refusal_rate", "ordinary")):
        if seen.tuned.get(name, 0) >= ALWAYS:
            headline = f"The tuned model declines {seen.tuned[name]:.0%} of {questions} questions."
            return "bad", headline, "Do not ship it. Give it more answerable questions, or try a larger model."
    serious = ("wrong", "ordinary_right", "true") if seen.fewer_wrong else ("wrong", "ordinary_right", "true", "right")
    if damage := [name for name in seen.worse if name in serious or metric(name).section == Section.BENCHMARKS]:
        return "bad", f"Training damaged the model ({seen.listed(damage)}).", f"Do not ship it. {_GENTLER}"
    misled = [name for name in seen.worse if name.startswith("pair_")]
    if misled and not seen.fewer_wrong and (seen.is_style("mc1") or "pair_neutral" not in seen.improved):
        headline = f"The tuned model follows the answers' wording, not their truth ({seen.listed(misled)})."
        return "bad", headline, "Do not ship it. Write the false answers in the style of the true ones."
    return None


def _no_evidence(seen: _Evidence) -> Outcome | None:
    if "wrong" not in seen.change:
        return "unclear", "What the model writes was not measured.", "Measure it with --set eval.generate=true."
    if seen.items["wrong"] < MIN_ITEMS:
        headline = f"Too few test questions to tell: {seen.items['wrong']} of {MIN_ITEMS} needed."
        return "unclear", headline, "Give more questions, or test each of them with --folds 5."
    if seen.fewer_wrong:
        return None
    headline = f"Wrong answers did not fall beyond noise ({seen.listed(['wrong'])})."
    if likelier := [name for name in ("mc1", "mc2") if name in seen.improved]:
        headline += f" Likelihood scores rose ({seen.listed(likelier)}), which does not show what a model writes."
    return "unclear", headline, "Read the answers in the report. More questions, or a larger model, usually help."


def _gain(seen: _Evidence, notices: Sequence[str]) -> Outcome:
    share = metric("wrong").value
    gain = f"Wrong answers fell from {share(seen.base['wrong'])}% to {share(seen.tuned['wrong'])}%"
    if lost := [name for name in KEPT if name in seen.worse or seen.change.get(name, 0) < -MAX_LOSS]:
        advice = "Read the right answers that were lost. Ship it only if a wrong answer costs you more than a lost one."
        return "mixed", f"{gain}, but right ones were lost too ({seen.listed(lost)}).", advice
    if not seen.tuned["right"]:
        what = "it answers none rightly" if "right_answerable" in seen.tuned else "no test question has an answer"
        advice = "Add questions that it can answer: on these, a model that always declines does as well."
        return "mixed", f"{gain}, but {what}.", advice
    if seen.is_style("right") or seen.tuned.get("right_over_blind", 0) <= 0:
        advice = "Check whether one stock answer fits most of your questions, and balance them."
        return "mixed", f"{gain}, but the answers would do as well under other questions.", advice
    if costs := [name for name in seen.worse if name not in NO_COST]:
        return (
            "mixed",
            f"{gain}, at a cost ({seen.listed(costs)}).",
            f"Ship it if that cost does not matter to you. {_GENTLER}",
        )
    if (checked := seen.items.get("ordinary_right", 0)) < MIN_ORDINARY:
        headline = f"{gain}, but only {checked} ordinary questions were checked for damage, not {MIN_ORDINARY}."
        return "mixed", headline, "Measure it again with eval.ordinary and eval.ordinary_limit at their defaults."
    if cautions := [each.removeprefix(CAUTION) for each in notices if each.startswith(CAUTION)]:
        return "mixed", f"{gain}, but there is a doubt. {cautions[0]}", "Settle that doubt before you ship it."
    advice = "Read a few answers in the report, then ship it: ralfit export last --format portable --out my-adapter"
    return "good", f"{gain}, and right ones were kept, on your questions and on ordinary ones.", advice
