"""The thesis's data sets: a size, an answer ratio, label tokens, doubling and a balanced holdout."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import chain, zip_longest

from ralfit.config.data import VariantConfig
from ralfit.data.identity import shuffled
from ralfit.data.mcq.items import McqItem, all_orders, option_count, right_position, shifted, truth_of
from ralfit.data.question import Question
from ralfit.errors import InputError

__all__ = ["McqItem", "Variant", "all_orders", "build_variant"]

# A question with its `truth_of`. True/false questions meet a ratio by being chosen, others by being rearranged.
Candidate = tuple[Question, bool | None]


@dataclass(frozen=True, slots=True)
class Variant:
    items: list[McqItem]
    holdout: list[McqItem]


def build_variant(questions: Sequence[Question], config: VariantConfig, seed: int) -> Variant:
    """The holdout is drawn first, so variants that differ in size, ratio or doubling share it.

    Questions without both a true and a false answer take no part.
    """
    pool = [(question, truth_of(question)) for question in shuffled(questions, seed, "variant") if question.has_choice]
    if questions and not pool:
        return Variant([], [])
    if config.labels == "tf" and pool and all(truth is None for _, truth in pool):
        raise InputError(f"labels 'tf' need true/false questions, and none of these {len(pool)} is one; use ab or 12")
    held = _draw(pool, config.holdout, None, "a holdout of ") if config.holdout else []
    held_groups = {question.group for question, _ in held}
    pool = [candidate for candidate in pool if candidate[0].group not in held_groups]
    size = config.size and config.size * (2 if config.double == "sampled" else 1)
    drawn = _draw(pool, size, config.true_share, "(after the holdout) " * bool(held))
    items = _present(drawn, config.true_share, config.labels, every_order=config.double == "swapped")
    return Variant(items, _present(held, None, config.labels, every_order=False))


def _quota(size: int, share: float) -> int:
    return int(size * share + 0.5)


def _draw(pool: list[Candidate], size: int | None, share: float | None, purpose: str) -> list[Candidate]:
    have = Counter(truth for _, truth in pool)
    drawn = _balanced(pool, size) if share is None else _in_ratio(pool, size or _largest_size(have, share), share)
    if len(drawn) < (size or 1):
        wanted = f"{size:,} questions" if size else "any questions"
        ratio = "balanced answers" if share is None else f"a true share of {share:g}"
        raise InputError(
            f"cannot draw {purpose}{wanted} with {ratio}: the data has {have[True]:,} answered true, "
            f"{have[False]:,} answered false and {have[None]:,} whose options can take any order"
        )
    return drawn


def _balanced(pool: list[Candidate], size: int | None) -> list[Candidate]:
    """True and false take turns until one runs out."""
    true, false = ([candidate for candidate in pool if candidate[1] is side] for side in (True, False))
    if size is None and not (true and false):
        return pool  # nothing can be balanced, and swapping still evens out the positions
    pairs = min(len(true), len(false))
    spare = 0 if size is None else size % 2
    turns = filter(None, chain.from_iterable(zip_longest(true[: pairs + spare], false[: pairs + spare])))
    mixed = (candidate if candidate[1] is None else next(turns, None) for candidate in pool)
    return [candidate for candidate in mixed if candidate][:size]


def _largest_size(have: Counter[bool | None], share: float) -> int:
    def too_many(size: int) -> bool:
        quota = _quota(size, share)
        return min(have[True], quota) + min(have[False], size - quota) + have[None] < size

    size = bisect_left(range(have.total() + 1), True, key=too_many) - 1
    step = Fraction(share).limit_denominator(100).denominator
    return size - size % step if step <= size < have.total() else size  # exact, where some are left out anyway


def _in_ratio(pool: list[Candidate], size: int, share: float) -> list[Candidate]:
    room = {True: _quota(size, share), False: size - _quota(size, share), None: size}
    drawn = []
    for candidate in pool:
        if room[candidate[1]]:
            room[candidate[1]] -= 1
            drawn.append(candidate)
    return drawn[:size]


def _present(drawn: list[Candidate], share: float | None, labels: str, every_order: bool) -> list[McqItem]:
    have = Counter(truth for _, truth in drawn)
    firsts = 0 if share is None else _quota(len(drawn), share) - have[True]
    placed = Counter[int]()  # by number of options
    items = []
    free = 0
    for question, truth in drawn:
        count = option_count(question)
        if truth is not None:
            position = 0 if truth else 1  # true is listed first, as in the thesis's base sets
        elif share is None:
            position = placed[count] % count
            placed[count] += 1
        else:
            free += 1
            is_first = free * firsts // have[None] > (free - 1) * firsts // have[None]  # spread through the set
            position = 0 if is_first else 1 + placed[count] % (count - 1)
            placed[count] += not is_first
        start = right_position(question) - position
        items += [shifted(question, (start + step) % count, labels) for step in range(count if every_order else 1)]
    return items
