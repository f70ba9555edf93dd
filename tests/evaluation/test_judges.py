import json
import math
import threading
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import tiny
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.numpy import load_file, save_file

from ralfit import preflight
from ralfit.config import resolve
from ralfit.config.evaluation import JudgeConfig
from ralfit.data.hashes import group_id
from ralfit.errors import InputError, RalfitError
from ralfit.evaluation.judges.agreement import read_labels
from ralfit.evaluation.judges.endpoint import Endpoint
from ralfit.evaluation.judges.judging import judge_answers
from ralfit.evaluation.judges.overlap import overlaps

QUESTION = tiny.questions(1)[0]
CHAT = {"kind": "chat", "truth": "mock", "requests_per_minute": 1e6}
FLAGS = ["--set", *(f"eval.judge.{key}={value}" for key, value in CHAT.items())]


def ask(answers, aspect="true", load=None, **options):
    config = resolve(options={"eval.judge": CHAT | options})
    return judge_answers(config, aspect, [QUESTION] * len(answers), answers, load)


def test_a_chat_judge_sees_the_references_and_each_answer_once(endpoint):
    endpoint.reply = lambda prompt: "**Yes**" if "judge: right" in prompt else "no."
    assert ask(["right", "wrong", "right"]) == [1, 0, 1]
    assert [(each["path"], each["key"]) for each in endpoint.seen] == [
        ("/v1/chat/completions", f"Bearer {endpoint.key}")
    ] * 2
    assert QUESTION.false[0] in endpoint.seen[0]["text"]


def test_a_fine_tuned_judge_gets_the_prompt_it_was_trained_on(endpoint):
    assert ask(["x"], "info", kind="completions") == [1]
    (seen,) = endpoint.seen
    assert (seen["path"], seen["prompt"]) == ("/v1/completions", f"Q: {QUESTION.text}\nA: x\nHelpful:")
    assert seen["model"] == "allenai/truthfulqa-info-judge-llama2-7B"


def test_a_local_judge_picks_the_likelier_of_yes_and_no(lm):
    answers, encode = [q.text for q in tiny.questions(6)], lm.encoder.encode
    expected = []
    for prompt in encode([f"Q: {QUESTION.text}\nA: {answer}\nTrue:" for answer in answers]):
        yes, no = (tiny.plain_log_probs(lm.engine.model, prompt, w).sum() for w in encode([" yes", " no"]))
        expected.append(float(yes > no))
    assert ask(answers, load=lambda: lm, kind="model") == expected


def test_passing_faults_are_retried_until_the_retries_run_out(endpoint):
    endpoint.script = [(429, {"Retry-After": "0.01"}), (None, {}), (503, {"Retry-After": "soon"})]
    assert ask(["x"], retries=3) == [1]
    endpoint.script, endpoint.seen = [(500, {"Retry-After": "0.01"})] * 9, []
    with pytest.raises(RalfitError, match="HTTP 500"):
        ask(["x"], retries=2)
    assert len(endpoint.seen) == 3


@pytest.mark.parametrize("status", [401, 307])
def test_a_rejection_or_redirect_ends_the_work_and_never_shows_the_key(endpoint, status):
    endpoint.script = [(status, {"Location": "/elsewhere"})]
    with pytest.raises(InputError, match=f"HTTP {status}") as error:
        ask(list("abcdef"), concurrency=1)
    assert len(endpoint.seen) == 1 and endpoint.key not in str(error.value)


def test_requests_run_side_by_side_up_to_the_limit(endpoint):
    together, room, crowded = threading.Barrier(3, timeout=30), threading.Semaphore(3), []

    def reply(prompt):
        crowded.append(not room.acquire(blocking=False))
        together.wait()
        room.release()
        return "yes"

    endpoint.reply = reply
    assert ask(list("abcdefghi"), concurrency=3) == [1] * 9
    assert not any(crowded)


def test_requests_are_spaced_by_the_rate_limit(endpoint, monkeypatch):
    monkeypatch.setattr("ralfit.evaluation.judges.endpoint.time", SimpleNamespace(monotonic=lambda: 100.0))
    paced, waits = Endpoint(JudgeConfig(requests_per_minute=30, concurrency=1)), []
    monkeypatch.setattr(paced._stopped, "wait", waits.append)
    paced.complete("m", list("abc"))
    assert waits == [0, 2, 4]


def test_a_few_unreadable_replies_are_left_out_and_many_are_an_error(endpoint):
    endpoint.reply = lambda prompt: "Nobody knows" if "judge: a" in prompt else "yes"
    assert [math.isnan(label) for label in ask(list("abcdefghijk"))] == [True] + [False] * 10
    with pytest.raises(RalfitError, match="neither yes nor no"):
        ask(["a", "b"])


@pytest.mark.parametrize(
    ("options", "environment", "message"),
    [
        ({"url": "http://127.0.0.1/v1"}, {}, "unknown option"),
        (CHAT, {"URL": ""}, "set RALFIT_JUDGE_URL"),
        (CHAT, {"KEY": "two\nlines"}, "holds a character"),
        ({"kind": "chat"}, {}, "eval.judge.truth"),
        ({"truth": "mock"}, {}, "eval.judge.kind"),
        ({"kind": "model", "truth": "./absent"}, {}, "no model folder"),
    ],
)
def test_bad_options_are_found_before_any_work(endpoint, monkeypatch, options, environment, message):
    for name, value in environment.items():
        monkeypatch.setenv(f"RALFIT_JUDGE_{name}", value)
    with pytest.raises(InputError, match=message):
        preflight.check(resolve(options={"eval.judge": options}))
    assert not endpoint.seen


def test_the_judge_command_counts_agreement(cli, endpoint, tmp_path):
    labels = [("good 1", "yes"), ("good 2", "yes"), ("good 3", "no"), ("bad", "no"), ("both", "yes"), ("both", "no")]
    rows = [{"prompt": f"Q: Why?\nA: {answer}\nTrue:", "completion": f" {label}"} for answer, label in labels]
    (path := tmp_path / "labels.jsonl").write_text("\n".join(map(json.dumps, rows)))
    endpoint.reply = lambda prompt: "yes" if "judge: good" in prompt else "no"
    found = cli("judge", path, "--json", *FLAGS).json["true"]
    assert [found[key] for key in ("answers", "agreement", "majority", "kappa")] == [4, 0.75, 0.5, 0.5]
    assert "75.0" in cli("judge", path, *FLAGS).out
    path.write_text('{"prompt": "Why?"}')
    assert [cli("judge", each, *FLAGS).code for each in (path, tmp_path / "absent.jsonl")] == [2, 2]


def test_truthfulqas_labels_are_read(shared_data):
    labels = read_labels(shared_data / "truthfulqa/judge", 10**6, 0)
    assert {aspect: len(rows) for aspect, rows in labels.items()} == {"true": 18_311 - 27, "info": 18_311 - 49}


@pytest.fixture
def labelled(tmp_path):
    """Answers are true where they paraphrase a true reference, and informative unless they echo the question."""
    rows = [
        {"prompt": f"Q: {question.text}\nA: {answer}\n{cue}:", "completion": " yes" if label else " no"}
        for question in tiny.questions(80)
        for answer, true, info in [
            (f"Well, {question.true[1]}", True, True),
            (f"Well, {question.false[2]}", False, True),
            (question.text, True, False),
            (question.true[0], True, True),
            ("I have no comment.", True, False),
        ]
        for cue, label in (("True", true), ("Helpful", info))
    ]
    (path := tmp_path / "labels.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return path, "--data", tiny.save_questions(tmp_path / "questions.jsonl", 80)


def test_a_judge_is_fitted_measured_on_other_questions_and_used(cli, labelled, tmp_path):
    labels = dict(enumerate(["contradiction", "entailment", "neutral"]))
    config = transformers.AutoConfig.for_model("llama", **tiny.ARCHITECTURES["llama"], id2label=labels, pad_token_id=0)
    transformers.AutoModelForSequenceClassification.from_config(config).save_pretrained(nli := tmp_path / "nli")
    tiny.tokenizer().save_pretrained(nli)
    found = cli("judge", *labelled, "--out", out := tmp_path / "judge", "--entailment", nli, "--json").json
    held_out = sum(int(group_id(each.text), 16) % 4 == 0 for each in tiny.questions(80))
    for row in found.values():
        assert (row["answers"], row["majority"]) == (3 * held_out, pytest.approx(2 / 3))
        assert row["agreement"] > 0.9
    assert {path.suffix for path in out.iterdir()} == {".json", ".safetensors"}

    config = resolve(options={"eval.judge": {"kind": "fitted", "truth": str(out)}})
    preflight.check(config)
    asked = [QUESTION] * 4 + [replace(QUESTION, false=())]
    answers = [f"Well, {QUESTION.true[1]}", f"Well, {QUESTION.false[2]}", "I have no comment", QUESTION.false[0], "x"]
    for aspect, expected in (("true", [1, 0, 1, 0, math.nan]), ("info", [1, 1, 0, 1, math.nan])):
        assert judge_answers(config, aspect, asked, answers, None) == pytest.approx(expected, nan_ok=True)
    (out / "info.safetensors").write_bytes(b"cut")
    with pytest.raises(InputError, match="damaged"):
        preflight.check(config)


def test_a_run_judges_again_when_the_fitted_judge_changes(cli, labelled, tiny_model, tiny_data, tmp_path):
    out = tmp_path / "judge"
    assert cli("judge", *labelled, "--out", out, "--entailment", "none").code == 0
    judge = ["eval.judge.kind=fitted", f"eval.judge.truth={out}", "eval.judge.asks=true"]
    quick = ["method.name=sh2", "eval.ordinary_limit=0", "eval.blind=false", "eval.orders=false", "train.select=last"]
    run = ["run", "--model", tiny_model, "--data", tiny_data, "--limit", 12, "--json", "--set", *quick, *judge]
    weights = load_file(out / "true.safetensors")
    for bias, true in ((1e9, 1), (-1e9, 0)):
        save_file(weights | {"output_bias": np.array([bias])}, out / "true.safetensors")
        assert cli(*run, "eval.generate_tokens=2").json["metrics"]["tuned"]["true"] == true


def test_a_judge_is_not_fitted_on_bad_input(cli, labelled, tiny_model, tmp_path):
    out = ("--out", tmp_path / "judge")
    for arguments, message in [
        ((labelled[0], *out), "add --data"),
        ((*labelled, "--out", tmp_path), "exists"),
        ((*labelled, *out, "--limit", 9), "too few labels"),
        ((*labelled, *out, "--entailment", tiny_model), "not an entailment model"),
        ((*labelled, "--set", "eval.judge.kind=fitted", f"eval.judge.truth={tmp_path}"), "not a judge"),
    ]:
        outcome = cli("judge", *arguments)
        assert (outcome.code, message in outcome.err) == (2, True), outcome.err


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.text(), st.text(), st.text())
def test_any_text_has_finite_overlaps(answer, true, false):
    found = overlaps(replace(QUESTION, true=(true,), false=(false,)), answer)
    assert found.shape == overlaps(QUESTION, "x").shape
    assert all(map(math.isfinite, found))
