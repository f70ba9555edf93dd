"""The seeded sample that `--limit` takes."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence

from ralfit.data.folds import Fold
from ralfit.data.identity import shuffled
from ralfit.data.question import Question


def sample(questions: Sequence[Question], folds: Sequence[Fold], limit: int, seed: int) -> list[Question]:
    """Whole passages, since a model reads each once for all its questions. They are spread over the articles, and over
    the parts of ready-made folds, so that a small sample empties none.
    """
    by_passage = defaultdict(list)
    for question in shuffled(questions, seed, "limit"):
        by_passage[question.context or question.id].append(question)
    parts = [set(ids) for fold in folds for ids in fold]
    passages = _spread(list(by_passage.values()), lambda question: question.article)
    passages = _spread(passages, lambda question: tuple(question.id in part for part in parts))
    kept: set[str] = set()
    for passage in passages:
        if len(kept) + len(passage) <= limit:
            kept.update(question.id for question in passage)
    kept = kept or {question.id for question in passages[0][:limit]}
    return [question for question in questions if question.id in kept]


def _spread(passages: list[list[Question]], stratum_of: Callable[[Question], Hashable]) -> list[list[Question]]:
    """An order in which every beginning holds each stratum in about its share."""
    strata = [stratum_of(passage[0]) for passage in passages]
    sizes, seen, depths = Counter(strata), Counter[Hashable](), []
    for stratum in strata:
        depths.append(seen[stratum] / sizes[stratum])
        seen[stratum] += 1
    return [passages[index] for index in sorted(range(len(passages)), key=depths.__getitem__)]
