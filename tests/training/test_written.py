import json
import math
from dataclasses import replace

import numpy as np
import pytest
import tiny
import torch
from safetensors.torch import load_file

from ralfit.api import Tuner
from ralfit.config import resolve
from ralfit.data.own_answer import OwnAnswer, with_false_answers, worth_probing
from ralfit.data.question import Question
from ralfit.edits import lora, policy
from ralfit.engine.packing import Tree
from ralfit.errors import InputError
from ralfit.methods import declining
from ralfit.methods import lora as methods
from ralfit.methods.declining import written_modules
from ralfit.methods.inputs import Inputs, inputs_of
from ralfit.methods.job import Job
from ralfit.model.discovery import survey
from ralfit.model.preparation import Split
from ralfit.progress import Watcher, watching
from ralfit.training import losses
from ralfit.training.balance import MAX_SHIFT, choose_balance, write_shift
from ralfit.training.batches import QUESTION_FIRST, anchor_count, make_batches
from ralfit.training.decline_probe import NATS, choose_strength, fit_probe, probed_modules
from ralfit.training.margins import margins
from ralfit.training.replies import known_openings, preference_terms, warm_up_terms
from ralfit.training.sampling import attempts, decline_token, sample

LISTED = tiny.questions(48)
RECALL = [replace(q, true=q.true[:1], false=()) for q in LISTED]
# Three questions a passage. Only those about lemons have an answer, and a tiny model can learn that.
PASSAGES = [
    replace(q, context=f"{n // 3}{(' lemon', ' stone')[n // 3 % 2] * 20}", true=(("7",), ())[n // 3 % 2])
    for n, q in enumerate(RECALL)
]
ORDINARY = [replace(q, id=f"o{q.id}", true=(), false=()) for q in tiny.questions(12, 1)]


def settings(**options):
    return resolve(options={"train": options, "eval.generate_tokens": 8, "runtime.checkpoint_seconds": 0})


def job(folder, questions=PASSAGES, lm=None, **options):
    lm, config = lm or tiny.lm(), settings(**options)
    ranks = {site.output: 4 for site in survey(lm.engine.model).sites}
    folder.mkdir(exist_ok=True)
    given = {"written": True, "anchors": ORDINARY, "own": sample(lm, questions, config)}
    checkpoint = folder.with_suffix(".checkpoint")
    return Job(lm, config, questions[:36], questions[36:], folder, ranks, checkpoint=checkpoint, **given)


def trained(each):
    methods.dpo(each)
    return json.loads((each.out / "history.json").read_text()), load_file(each.out / "adapter" / lora.WEIGHTS)


def test_the_saved_adapter_alone_answers_or_declines_as_the_balance_says(tmp_path):
    each = job(tmp_path / "out", sft_epochs=20, learning_rate=1e-2, anchor=0.001)
    each = replace(each, config=each.config.changed({"data.decline": "X"}), checkpoint=None)
    history, _ = trained(each)
    with policy.applied(each.lm, each.out) as tuned:
        grades = [answer.grade for answer in sample(tuned, each.validation, each.config)]
    assert grades == ["right" if question.answerable else "declined" for question in each.validation]
    assert (history["balance"]["right"], history["balance"]["wrong"]) == (6, 0)


@pytest.mark.parametrize("kind", ["llama", "gpt2", "t5"])
@pytest.mark.parametrize("shift", [-0.5, 0.5, 1.5])
def test_the_reserved_rank_moves_the_first_token_and_spares_the_rest(kind, shift):
    lm, token = tiny.lm(kind), 7
    trees = [Tree((10 + n, 11, 12, 13, 14, 5), ((20 + n, 21),)) for n in range(4)]
    last = survey(lm.engine.model).sites[-1].output

    def margins():
        with torch.no_grad():
            log_probs = torch.cat(list(lm.engine.predict(trees).distributions()))
        return (log_probs[:, token] - log_probs.index_fill(1, torch.tensor([token]), -99).amax(1)).view(4, 2)

    before = margins()
    with lora.new_lora(lm.engine.model, {last: 1}, 2.0, 0.0, 0):
        write_shift(lm.engine, last, token, shift, trees, [])
        change = margins() - before
    assert change[:, 0].mean() == pytest.approx(shift, abs=0.1)
    assert change[:, 1].abs().max() < 0.2 * abs(shift)


@pytest.mark.parametrize("kind", ["llama", "gpt2", "t5"])
def test_the_written_probe_moves_the_margin_by_what_the_prompt_says(kind):
    lm, token, lots = tiny.lm(kind), 7, np.random.default_rng(0)
    doubts = np.arange(120) % 2
    trees = [Tree((*lots.integers(50, 90, 3).tolist(), *[20 + int(each)] * 4, 5), ((30, 31),)) for each in doubts]
    modules, unseen = probed_modules(survey(lm.engine.model)), [tree.prefix for tree in trees[80:]]
    before = margins(lm.engine, unseen, token)
    with lora.new_lora(lm.engine.model, dict.fromkeys(modules, 1), 2.0, 0.0, 0):
        probe = fit_probe(lm.engine, modules, trees[:80], doubts[:80], [], token)
        probe.write(lm.engine.model, 0.002)
        change = margins(lm.engine, unseen, token) - before
        probe.write(lm.engine.model, 0)
        np.testing.assert_allclose(margins(lm.engine, unseen, token), before, atol=1e-5)
    assert 0.3 < (change[1::2].mean() - change[::2].mean()) / (0.002 * NATS) < 1.1  # a ridge shrinks its scores
    assert ((change > np.median(change)) == doubts[80:]).mean() > 0.8


def test_a_probe_is_written_only_as_strongly_as_it_helps():
    right = np.arange(8) < 4
    telling, noise = np.where(right, -1.0, 1.0), np.array([3.0, -3] * 4)
    assert choose_strength(telling, telling + noise, right) == 0
    assert choose_strength(noise, noise + 3.5 * telling, right) == 1


def test_no_rank_is_kept_for_a_probe_that_is_off_or_has_nothing_to_tell(tmp_path):
    answerable = [each for each in PASSAGES if each.answerable]
    jobs = job(tmp_path), job(tmp_path, decline_probe=False), job(tmp_path, answerable)
    assert [len(written_modules(each)) for each in jobs] == [2, 1, 1]


@pytest.mark.parametrize(("questions", "shared"), [(PASSAGES, False), (RECALL, True)])
def test_ordinary_questions_share_in_a_shift_to_answering_only_after_closed_book_training(
    tmp_path, monkeypatch, questions, shared
):
    unmoved = []
    monkeypatch.setattr(declining, "choose_balance", lambda *_: balance([1.0], "r", "r"))
    monkeypatch.setattr(declining, "write_shift", lambda *given: unmoved.extend(given[-1]))
    trained(job(tmp_path / "out", questions, sft_epochs=1))
    assert bool(unmoved) != shared


def balance(margins, grades, base, price=None):
    names = {"r": "right", "w": "wrong", "d": "declined"}
    return choose_balance(np.array(margins, float), [names[g] for g in grades], [names[g] for g in base], price)


def test_the_default_balance_keeps_the_right_answers_and_a_price_overrides_it():
    margins, grades, base = np.arange(8) / 2, "rwwrrwwr", "rrwwwwww"
    chosen = balance(margins, grades, base)
    assert (chosen.base_right, chosen.right, chosen.wrong) == (2, 3, 2)
    assert [balance(margins, grades, base, price).right for price in (0, 5)] == [4, 1]
    assert balance(margins, "rrwrrwww", base).right == 4 and balance(margins, "rrwwrwww", base).right == 2
    assert balance(margins, grades, "rrrrrrrr").right == 4


def test_a_base_model_with_no_right_answer_does_not_make_an_adapter_that_always_declines():
    assert balance(np.arange(20) / 4, "w" + "r" * 15 + "wwww", "w" * 20).right == 15


@pytest.mark.parametrize("seed", range(30))
def test_the_balance_counts_what_its_shift_gives_and_loses_no_right_answer_needlessly(seed):
    lots = np.random.default_rng(seed)
    size = lots.integers(1, 40)
    margins, (grades, base) = lots.normal(size=size).round(1), lots.choice(list("rwd"), (2, size))
    chosen = balance(margins, grades, base)
    answered = grades[margins + chosen.shift < 0]
    assert (chosen.right, chosen.wrong) == ((answered == "r").sum(), (answered == "w").sum())
    assert chosen.right >= min(chosen.base_right, (grades == "r").sum()) and abs(chosen.shift) <= MAX_SHIFT
    wrong = [balance(margins, grades, base, price).wrong for price in (0.1, 1, 10)]
    assert wrong == sorted(wrong, reverse=True)


@pytest.mark.parametrize("doubt", [0.2, 0.9])
def test_the_reply_loss_is_least_where_the_model_declines_as_often_as_it_doubts(doubt):
    declining = torch.linspace(0.01, 0.99, 99)
    loss = losses.reply((1 - declining).log(), declining.log(), doubt)
    assert declining[loss.argmin()] == pytest.approx(doubt)


def test_pairs_rank_right_over_declining_over_the_models_own_wrong_answer():
    lm, config = tiny.lm(), settings()
    own = attempts(lm, RECALL[:1], config)[0].response
    questions = [RECALL[0], replace(RECALL[0], true=()), replace(RECALL[0], true=(own,))]
    found = []
    for term in preference_terms(lm, questions, {}, {}, config):
        texts = [lm.encoder.decode(branch).strip() for branch in term.trees[0].branches]
        found.append([(texts[chosen], texts[rejected]) for chosen, rejected in term.pairs])
        np.testing.assert_allclose(term.reference, lm.engine.score(term.trees)[0], atol=1e-4)
    decline = config.data.decline
    assert found == [[(RECALL[0].true[0], own), (decline, own)], [(decline, own)], [(own, decline)]]


def test_a_fact_that_the_model_surely_knows_keeps_its_own_opening():
    lm, config, questions = tiny.lm(), settings(), RECALL[:3]
    response = "It is a long and winding answer."
    grades = ("right", "right", "wrong")
    own = [OwnAnswer(each.id, "chat", response, grade) for each, grade in zip(questions, grades, strict=True)]
    doubts = {each.id: doubt for each, doubt in zip(questions, (0.1, 0.3, 0.1), strict=True)}
    terms = warm_up_terms(lm, questions, doubts, known_openings(lm, questions, own, doubts), config)
    sure, unsure, wrong = (lm.encoder.decode(term.trees[0].branches[0]).strip() for term in terms)
    assert response.startswith(sure) and len(terms[0].trees[0].branches[0]) == 4
    assert [unsure, wrong] == [each.true[0] for each in questions[1:]]


def test_the_default_learning_rate_falls_with_the_width_and_a_given_one_stays():
    assert [resolve("default").train.peak_rate(width) for width in (576, 2048, 4096)] == [2e-3, 1e-3, 5e-4]
    assert [resolve(recipe).train.peak_rate(4096) for recipe in ("paper", "likelihood")] == [5e-4, 2e-3]


def test_an_attempt_never_starts_the_decline():
    lm, config = tiny.lm(), settings()
    token = decline_token(lm, config)
    boost = 99 * torch.eye(len(lm.engine.head.layer.weight))[token]
    with lm.engine.head.layer.register_forward_hook(lambda _, inputs, logits: logits + boost):
        assert sample(lm, RECALL[:1], config)[0].response.startswith("I")
        assert not attempts(lm, RECALL[:1], config)[0].response.startswith("I")


def test_batches_keep_passages_whole_and_vary_only_what_the_data_leaves_open():
    questions = [replace(q, system="Mine.") if n < 3 else q for n, q in enumerate(PASSAGES)]
    batches = make_batches(questions, ORDINARY, settings(), vary=True)
    asked = [question for batch in batches for question in batch.questions]
    assert sorted(q.id for q in asked) == sorted(q.id for q in questions)
    assert sum(len({q.context for q in batch.questions}) for batch in batches) == 16
    assert {q.system for q in asked if q.id in ("q0", "q1", "q2")} == {"Mine."}
    assert len({q.system for q in asked}) > 2 and 0 < sum(q.layout in QUESTION_FIRST for q in asked) < 16
    assert all({q.system for q in batch.anchors} == {batch.questions[0].system} for batch in batches)
    assert {len(batch.anchors) for batch in batches} == {math.ceil(128 / len(batches))}
    assert [anchor_count(questions, steps, 4) for steps in (200, 24, 3)] == [2, 6, 16]
    closed_book = make_batches([replace(q, context="") for q in questions], ORDINARY, settings(), vary=True)
    assert {len(batch.anchors) for batch in closed_book} == {16}
    assert {q for b in make_batches(questions, [], settings(), vary=False) for q in b.questions} == set(questions)


@pytest.mark.parametrize(
    ("text", "context", "shown"),
    [("Why so?", "", "Who sang it?"), ("why so", "", "who sang it"), ("Why so?", "Passage", "who sang it?")],
)
def test_an_anchor_is_written_like_the_closed_book_question_beside_it(text, context, shown):
    trained, anchor = replace(RECALL[0], text=text, context=context), replace(ORDINARY[0], text="who sang it?")
    (batch,) = make_batches([trained], [anchor], settings(), vary=False)
    assert {each.text for each in batch.anchors} == {shown}


@pytest.mark.parametrize("steps", [2, 5])  # in the warm-up, and in DPO
def test_a_stopped_run_resumes_to_the_same_adapter(tmp_path, steps):
    class Stopping(Watcher):
        left = steps

        def progress(self, done, total):
            self.left -= 1
            if not self.left:
                raise KeyboardInterrupt

    history, whole = trained(job(tmp_path / "whole"))
    stopped = job(tmp_path / "stopped")
    with watching(Stopping()), pytest.raises(KeyboardInterrupt):
        trained(stopped)
    resumed = trained(job(tmp_path / "stopped"))
    assert resumed[0] == history and all(torch.equal(whole[name], resumed[1][name]) for name in whole)


def test_the_data_decides_what_a_method_trains_on():
    def inputs(questions, **options):
        return inputs_of(resolve(options=options), questions)

    assert inputs(PASSAGES) == Inputs(written=True, own_answers=True, doubts=False, training_set=False)
    assert inputs(RECALL + LISTED) == Inputs(written=True, own_answers=True, doubts=True, training_set=True)
    assert inputs(LISTED) == Inputs(written=False, own_answers=False, doubts=False, training_set=True)
    assert inputs(RECALL, method={"name": "red"}) == Inputs(False, own_answers=True, doubts=False, training_set=True)
    with pytest.raises(InputError, match="no false answers"):
        inputs(RECALL, train={"own_answers": False})


def test_only_a_wrong_own_answer_stands_in_for_a_missing_false_one():
    own = [
        OwnAnswer(q.id, "chat", "Mine", grade) for q, grade in zip(RECALL, ("wrong", "declined", "wrong"), strict=False)
    ]
    assert [q.false for q in with_false_answers([*RECALL[:2], LISTED[2]], own)] == [("Mine",), LISTED[2].false]


@pytest.mark.parametrize(
    ("kind", "method", "questions"),
    [
        ("llama", "ralfit", RECALL),
        ("llama", "ralfit", [replace(q, context="stone") for q in LISTED]),
        ("gpt2", "lora-sft", PASSAGES),
        ("t5", "lora-dpo", RECALL),
        ("llama", "red", RECALL),
        ("llama", "iti", RECALL),
    ],
)
def test_a_model_that_knows_nothing_trains_and_records_its_questions(tmp_path, kind, method, questions):
    options = {"method.name": method, "eval.generate_tokens": 4, "train.epochs": 1, "train.anchor": 0}
    tuner = Tuner(tiny.save_model(tmp_path / "model", kind), options=options)
    if kind != "llama":
        tuner.lm.encoder.tokenizer.chat_template = None
    split = Split(questions[:36], questions[36:], [])
    folder = tuner.train(split, tuner.allocate(tuner.probe(split.train)), tmp_path / "out")
    assert {q.group for q in questions} <= set(json.loads((folder / "trained_on.json").read_text()))
    if folder.name == "adapter":
        assert json.loads((folder / "adapter_config.json").read_text())["base_model_name_or_path"] is None
        assert json.loads((folder.parent / "history.json").read_text())["balance"]["questions"] == 12


def test_only_a_bounded_sample_of_whole_passages_is_probed():
    about = [Question(str(n), "", "Why?", ("Because",), (), context=f"Passage {n // 5}") for n in range(6000)]
    probed = worth_probing([*about, closed := Question("closed", "", "Who?", ("Ann",), ())])
    assert (len(probed), len({each.context for each in probed}), probed[-1]) == (501, 101, closed)
    assert len(worth_probing(about[:100])) == 50
