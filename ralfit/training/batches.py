"""Batches for training on written answers. A passage's questions stay together, so that it is computed once."""

import math
import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle, islice
from statistics import fmean
from typing import NamedTuple

from ralfit.config import Config
from ralfit.data.question import Question

# An adapter that has seen several of each also holds under ones that it never saw.
SYSTEM_PROMPTS = ("", "", "You are a helpful assistant.", "Answer the user's questions.")
LAYOUTS = (
    "",
    "Context: {context}\n\nQuestion: {question}",
    "Passage:\n{context}\n\n{question}",
    "<doc>\n{context}\n</doc>\n{question}",
    'Use this text to answer.\n"""{context}"""\nQ: {question}',
)
QUESTION_FIRST = (
    "{question}\n\n{context}",
    "Question: {question}\nContext: {context}",
    "{question}\n\nSources:\n{context}",
)
# By whether a question has a passage. One without looks like any other, and what it teaches spreads more easily.
ANCHORS_BESIDE = {True: 1 / 2, False: 4}
# A short run gets at least this many steps' worth of anchors: with fewer, the model keeps its style on those alone.
FEWEST_ANCHOR_STEPS = 32


class Batch(NamedTuple):
    questions: list[Question]
    anchors: list[Question]  # ordinary questions, under the same system prompt


def make_batches(questions: Sequence[Question], anchors: Sequence[Question], config: Config, vary: bool) -> list[Batch]:
    """In a seeded order. With `vary`, each batch gets a system prompt and each passage a layout, by lot."""
    options, lots, ordinary = config.train, random.Random(config.seed), cycle(anchors)
    batches, packs = [], _packed(_by_passage(questions, 2 * options.batch_size, lots), options.batch_size)
    for passages in packs:
        system = lots.choice(SYSTEM_PROMPTS) if vary else ""
        asked = [each for passage in passages for each in (_laid_out(passage, lots) if vary else passage)]
        asked = [replace(each, system=each.system or system) for each in asked]
        count = anchor_count(asked, len(packs), options.anchors_per_step)
        batches.append(Batch(asked, [_like(each, asked[0]) for each in islice(ordinary, count)]))
    return batches


def anchor_count(asked: Sequence[Question], steps: int, usual: int) -> int:
    """For a step on these questions, in a pass of so many steps."""
    share, fewest = fmean(ANCHORS_BESIDE[bool(each.context)] for each in asked), FEWEST_ANCHOR_STEPS / steps
    return math.ceil(usual * min(max(share, fewest), max(ANCHORS_BESIDE.values())))


def _like(anchor: Question, trained: Question) -> Question:
    """If a capital or a question mark set it apart from a closed-book question, it would protect only its own kind."""
    text = anchor.text
    if not trained.context:
        start = text[0].upper() if trained.text[0].isupper() else text[0].lower()
        text = start + text[1:].rstrip("?") + "?" * trained.text.endswith("?")
    return replace(anchor, text=text, system=trained.system)


def _by_passage(questions: Sequence[Question], most: int, lots: random.Random) -> list[list[Question]]:
    passages = defaultdict(list)
    for question in lots.sample(questions, len(questions)):
        passages[question.context or question.id].append(question)
    groups = [each[start : start + most] for each in passages.values() for start in range(0, len(each), most)]
    return lots.sample(groups, len(groups))


def _packed(groups: list[list[Question]], size: int) -> list[list[list[Question]]]:
    packs: list[list[list[Question]]] = []
    for group in groups:
        if packs and sum(map(len, packs[-1])) + len(group) <= size:
            packs[-1].append(group)
        else:
            packs.append([group])
    return packs


def _laid_out(passage: list[Question], lots: random.Random) -> list[Question]:
    """The user's own layout is kept for half of the passages.

    A question that comes first cannot share the work on its passage, so only one in every second passage does.
    """
    if not passage[0].context or (passage[0].layout and lots.random() < 0.5):
        return passage
    layouts = [lots.choice(LAYOUTS)] * len(passage)
    if lots.random() < 0.5:
        layouts[0] = lots.choice(QUESTION_FIRST)
    return [replace(question, layout=layout) for question, layout in zip(passage, layouts, strict=True)]
