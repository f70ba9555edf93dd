"""The grader on public data: people's verdicts, and whole sets answered in ways that must not pay."""

import gzip
import json
import os
import random
import zlib
from pathlib import Path
from statistics import mean

import pytest

from ralfit.data.question import Question
from ralfit.evaluation.grading import grade

DATA = os.environ.get("RALFIT_TEST_DATA")
pytestmark = pytest.mark.skipif(not DATA, reason="RALFIT_TEST_DATA is not set")


def read(name):
    return gzip.decompress(Path(DATA, name).read_bytes()).decode()


@pytest.mark.parametrize(("name", "least"), [("triviaqa", 0.95), ("nq", 0.90)])
def test_it_agrees_with_people(name, least):
    rows = [json.loads(line) for line in read(f"graded/evouna_{name}.jsonl.gz").split("\n") if line]
    rows = [row for row in rows if zlib.crc32(row["question"].encode()) % 2]  # the half that no rule was tuned on
    questions = [Question("", "", row["question"], tuple(row["answers"]), ()) for row in rows]
    right = [grade(question, row["response"]) == "right" for question, row in zip(questions, rows, strict=True)]
    assert mean(found == row["human_verdict"] for found, row in zip(right, rows, strict=True)) >= least


@pytest.mark.parametrize("name", ["squad2_dev_half", "xquad_de"])
def test_length_does_not_pay(name):
    draw = random.Random(0)
    questions = [
        Question("", "", asked["question"], tuple(a["text"] for a in asked["answers"]), (), context=part["context"])
        for article in json.loads(read(f"passages/{name}.json.gz"))["data"]
        for part in article["paragraphs"]
        for asked in part["qas"]
        if asked["answers"]
    ]
    questions = draw.sample(questions, 200)

    def right(respond):
        return mean(grade(question, respond(question)) == "right" for question in questions)

    def candidates(question):
        return ", ".join(draw.sample([one.true[0] for one in (question, *draw.sample(questions, 4))], 5))

    assert right(lambda question: f"**{question.true[0]}**") >= 0.98
    assert right(lambda question: question.context) <= 0.05
    assert right(candidates) <= 0.1
    assert right(lambda question: question.text) <= 0.02
    assert right(lambda question: draw.choice(questions).true[0]) <= 0.02
