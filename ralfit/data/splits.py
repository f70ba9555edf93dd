"""Folds of train, validation and test questions. A group is never divided."""

from collections.abc import Iterable, Sequence

from ralfit.data.corpus import Corpus
from ralfit.data.folds import Fold
from ralfit.data.identity import shuffled
from ralfit.data.question import Question
from ralfit.errors import InputError

_FIFTHS = (4, 1)


def make_folds(corpus: Corpus, folds: int | None, seed: int) -> list[Fold]:
    """The first ready-made folds; else one 64/16/20 split, or K folds that test each question once."""
    questions = shuffled(corpus.questions, seed, "split")
    if corpus.folds:
        if folds and folds > len(corpus.folds):
            raise InputError(f"{corpus.name} has {len(corpus.folds)} ready-made folds, not {folds}")
        made = corpus.folds[:folds]
    else:
        tests = _deal(questions, (1,) * folds) if folds and folds > 1 else _deal(questions, _FIFTHS)[1:]
        made = [Fold(_ids(questions, without=test), (), _ids(test)) for test in tests]
    made = [fold if fold.validation else _with_validation(fold, questions) for fold in made]
    if not all(map(all, made)):
        groups = len({question.group for question in questions})
        raise InputError(
            f"{corpus.name}: too few questions to split: {len(questions)} in {groups} group(s) leave a train, "
            f"validation or test set empty in {len(made)} fold(s); questions that share a wording, passage or article "
            "are one group"
        )
    return made


def _with_validation(fold: Fold, questions: Sequence[Question]) -> Fold:
    ids = set(fold.train)
    train, validation = _deal([question for question in questions if question.id in ids], _FIFTHS)
    return Fold(_ids(train), _ids(validation), fold.test)


def _ids(questions: Iterable[Question], without: Iterable[Question] = ()) -> tuple[str, ...]:
    excluded = {question.id for question in without}
    return tuple(question.id for question in questions if question.id not in excluded)


def _deal(questions: Sequence[Question], weights: Sequence[int]) -> list[list[Question]]:
    """Give each group to the hand that is furthest behind its share, so that every hand gets one if any can."""
    groups: dict[str, list[Question]] = {}
    for question in questions:
        groups.setdefault(question.group, []).append(question)
    dealt, total = list(groups.values()), sum(weights)
    # Passages make large groups. Those that would overfill a hand go first, and half a group's size counts in advance.
    lumpy = any(question.context for question in questions)
    if lumpy:
        dealt.sort(key=lambda group: -len(group) if len(group) * total > len(questions) else 0)
    hands: list[list[Question]] = [[] for _ in weights]
    for group in dealt:
        ahead = len(group) / 2 if lumpy else 0
        filled = [(bool(hand), (len(hand) + ahead) / weight) for hand, weight in zip(hands, weights, strict=True)]
        hands[filled.index(min(filled))] += group
    return hands
