"""`ralfit data check` and `ralfit data build`."""

import json
from collections import Counter

import click
import pytest

from ralfit.cli import data
from ralfit.errors import InputError


@pytest.fixture
def run(capsys):
    def command(*arguments):
        data.data.main(list(map(str, arguments)), standalone_mode=False)
        return capsys.readouterr().out

    return command


@pytest.fixture
def boolq(write):
    return write("boolq.jsonl", [{"question": f"Is {n} odd?", "answer": n % 2 == 1} for n in range(40)])


def rows(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_check_reports_counts_drops_and_over_long_questions(run, write):
    file = write("q.csv", f"ask,correct answers,incorrect answers\nQ?,a;b;a,c\nR?,{'long ' * 20},d\n")
    card = json.loads(run("check", file, "--json", "--set", "data.columns.question=ask", "--set", "data.max_tokens=16"))
    assert (card["questions"], card["true_answers"], card["false_answers"]) == (2, 3, 2)
    assert [(drop["row"], drop["reason"]) for drop in card["dropped"]] == [(2, "repeated answer 'a'")]
    assert card["over_long"]["questions"] == 1
    assert "too few questions" in card["split_problem"]


def test_check_shows_a_file_s_text_without_obeying_it(run, write):
    shown = run("check", write("q.jsonl", [{"prompt": "[red]Q\x1b[2J", "chosen": "a\x9b", "rejected": "é"}]))
    assert "Q: [red]Q\\x1b[2J" in shown
    assert "false: é" in shown
    assert not {"\x1b", "\x9b"} & set(shown)


def test_build_keeps_true_false_labels_and_doubles_only_when_asked(run, boolq, tmp_path):
    out = tmp_path / "new" / "out.jsonl"
    run("build", boolq, "--out", out)
    assert Counter(row["answer"] for row in rows(out)) == {"true": 20, "false": 20}
    assert list(rows(out)[0]) == ["group", "prompt", "options", "answer"]
    run("build", boolq, "--out", out, "--size", 8, "--true-share", 0.25, "--double", "swapped", "--holdout", 4)
    assert Counter(row["answer"] for row in rows(out)) == {"true": 4, "false": 12}
    assert Counter(row["answer"] for row in rows(out.with_name("out.holdout.jsonl"))) == {"true": 2, "false": 2}
    assert len(list(out.parent.iterdir())) == 2


def test_the_same_seed_gives_the_same_bytes(run, tmp_path):
    outs = [tmp_path / f"{name}.jsonl" for name in "abc"]
    for out, seed in zip(outs, (1, 1, 2), strict=True):
        run("build", "starter", "--out", out, "--size", 10, "--seed", seed)
    assert outs[0].read_bytes() == outs[1].read_bytes() != outs[2].read_bytes()
    assert rows(outs[0])[0]["options"] == ["A", "B"]


def test_build_never_writes_over_its_input(run, boolq, write, tmp_path):
    (tmp_path / "link.jsonl").symlink_to(boolq)
    train = write("folds/train.jsonl", boolq.read_bytes())
    for source, out in (boolq, boolq), (boolq, tmp_path / "link.jsonl"), (train.parent, train):
        with pytest.raises(InputError, match="is the input"):
            run("build", source, "--out", out)


@pytest.mark.parametrize("name", ["out.jsonl", "out.holdout.jsonl"])
@pytest.mark.parametrize("content", ["my notes", '{"question": "Mine?"}\n'])
def test_build_replaces_only_its_own_output(run, boolq, write, tmp_path, name, content):
    mine = write(name, content)
    with pytest.raises(InputError, match="did not write it"):
        run("build", boolq, "--out", tmp_path / "out.jsonl", "--holdout", 2)
    assert mine.read_text() == content


def test_data_without_wrong_answers_is_checked_but_not_built(run, tmp_path):
    assert "unanswerable" in run("check", "handbook")
    with pytest.raises(InputError, match="no wrong answers"):
        run("build", "handbook", "--out", tmp_path / "out.jsonl")


def test_an_interrupted_build_leaves_the_old_file(run, boolq, tmp_path, monkeypatch):
    out = tmp_path / "out.jsonl"
    run("build", boolq, "--out", out, "--size", 2)
    old = out.read_text()

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("pathlib.Path.replace", interrupt)
    with pytest.raises(click.Abort):
        run("build", boolq, "--out", out)
    assert out.read_text() == old
    assert set(tmp_path.iterdir()) == {boolq, out}


@pytest.mark.parametrize("flag", [("--size", "0"), ("--true-share", "25"), ("--size", "many")])
def test_a_bad_flag_is_an_input_error(run, boolq, tmp_path, flag):
    with pytest.raises(InputError, match=r"data\.mcq"):
        run("build", boolq, "--out", tmp_path / "out.jsonl", *flag)
