import json
import math

import numpy as np
import pytest
import tiny
import torch
from peft import PeftModel
from safetensors.torch import load_file

from ralfit.config import resolve
from ralfit.data.mcq.variants import build_variant
from ralfit.data.question import Question
from ralfit.edits import lora, policy
from ralfit.errors import InputError, RalfitError
from ralfit.methods import lora as methods
from ralfit.methods.job import Job
from ralfit.model.discovery import survey
from ralfit.model.encoding import Encoder
from ralfit.probing.allocation import allocate
from ralfit.progress import Watcher, watching
from ralfit.training.cues import pair_weights
from ralfit.training.loss_terms import total_loss
from ralfit.training.replies import served_anchors
from ralfit.training.selection import Selector
from ralfit.training.trainer import Trainable, trainable
from ralfit.training.training_set import TrainingSet, anchor_rows, answer_rows, choice_rows

QUESTIONS = tiny.questions(20)
ORDINARY = [Question(q.id, q.group, q.text, q.true[: number % 2], ()) for number, q in enumerate(tiny.questions(6, 1))]


def job(folder, recipe="default", lm=None, **options):
    lm = lm or tiny.lm()
    config = resolve(recipe, {"train": {"epochs": 2} | options, "runtime.checkpoint_seconds": 0})
    training_set = TrainingSet(
        answer_rows(lm, QUESTIONS[:16], config.train),
        choice_rows(lm, build_variant(QUESTIONS[:16], config.data.mcq, 0).items if config.train.mcq else []),
        anchor_rows(lm, ORDINARY if config.train.anchor else [], config.train.prompt),
    )
    sites = survey(lm.engine.model).sites
    ranks = {site.output: (3, 0, 1, 5)[number % 4] for number, site in enumerate(sites)}
    folder.mkdir(exist_ok=True)
    checkpoint = folder.with_suffix(".checkpoint")
    return Job(lm, config, QUESTIONS[:16], QUESTIONS[16:], folder, ranks, training_set, ORDINARY, (), checkpoint)


def trained(each):
    methods.dpo(each)
    return json.loads((each.out / "history.json").read_text()), load_file(each.out / "adapter" / lora.WEIGHTS)


@pytest.mark.parametrize("pairs", ["first", "all"])
def test_ten_steps_give_trls_losses(tmp_path, pairs):
    options = {"epochs": 10, "batch_size": 16, "pairs": pairs, "learning_rate": 3e-3, "prompt": "lofit"}
    ours, _ = trained(job(tmp_path / "ours", "paper", **options))
    theirs, _ = trained(job(tmp_path / "theirs", "paper", backend="trl", **options))
    assert ours["losses"][0] == pytest.approx(math.log(2), abs=1e-5)
    assert ours["losses"][-1] < 0.6
    np.testing.assert_allclose(ours["losses"], theirs["losses"], atol=1e-4)


@pytest.mark.parametrize(
    ("kind", "backend"), [("llama", "trl"), *((kind, "ralfit") for kind in ("llama", "gpt2", "lfm2", "t5"))]
)
def test_the_adapter_loads_in_plain_peft_and_the_base_is_left_alone(tmp_path, kind, backend):
    each = job(tmp_path / "out", lm=tiny.lm(kind), backend=backend, prompt="qa")
    trees = each.lm.encoder.trees([each.lm.encoder.render(QUESTIONS[-1], "qa")])
    before = each.lm.engine.score(trees)[0]
    trained(each)
    np.testing.assert_array_equal(each.lm.engine.score(trees)[0], before)
    with policy.applied(each.lm, each.out) as tuned:
        after = tuned.engine.score(trees)[0]
    plain = PeftModel.from_pretrained(tiny.model(kind), each.out / "adapter")
    expected = [tiny.plain_log_probs(plain, trees[0].prefix, branch).sum().item() for branch in trees[0].branches]
    np.testing.assert_allclose(after, expected, atol=1e-3)
    assert abs(after - before).max() > 0.01


def test_training_resumes_to_the_same_weights(tmp_path):
    class Crash(Watcher):
        def progress(self, done, total):
            if (done, total) == (3, 4):
                raise KeyboardInterrupt

    history, weights = trained(job(tmp_path / "whole", lora_dropout=0.1))
    broken = job(tmp_path / "broken", lora_dropout=0.1)
    with pytest.raises(KeyboardInterrupt), watching(Crash()):
        methods.dpo(broken)
    steps = []
    counting = Watcher()
    counting.progress = lambda done, total: steps.append(done)
    with watching(counting):
        resumed, resumed_weights = trained(broken)
    assert steps == [4]
    assert resumed == history
    assert all(torch.equal(weights[name], resumed_weights[name]) for name in weights)


def test_a_damaged_checkpoint_is_not_used(tmp_path):
    each = job(tmp_path / "out", "paper")
    history, _ = trained(each)
    content = bytearray(each.checkpoint.read_bytes())
    content[len(content) // 2] ^= 0xFF
    each.checkpoint.write_bytes(content)
    assert trained(each)[0] == history


def test_out_of_memory_leads_to_smaller_passes_and_the_same_losses(tmp_path, caplog):
    history, _ = trained(job(tmp_path / "roomy", "paper", pairs="all"))
    each = job(tmp_path / "tight", "paper", pairs="all")
    layer = each.lm.engine.model.model.layers[0]

    def limit(*_):
        if not layer.gradient_checkpointing:
            raise torch.OutOfMemoryError

    with each.lm.engine.model.get_input_embeddings().register_forward_pre_hook(limit):
        np.testing.assert_allclose(trained(each)[0]["losses"], history["losses"], atol=1e-4)
    assert "recomputed" in caplog.text
    assert not layer.gradient_checkpointing


def test_answers_written_between_steps_are_the_same_when_activations_are_recomputed(tmp_path):
    each = job(tmp_path / "out", "paper", epochs=1)
    lm, written = each.lm, []
    lm.engine.limits.pages, lm.engine.limits.training_budget = False, 16
    examples = [lm.encoder.render(question, "qa") for question in each.train[:2]]
    with each.new_lora():
        weights = Trainable(trainable(lm.engine.model))
        weights.after_step = lambda *_: written.append(lm.continuations(examples, 4))
        each.fit_on(weights, each.training_set.terms(each.config.train)[:2])
        assert written == [lm.continuations(examples, 4)]


@pytest.mark.parametrize("bos", [False, True])
def test_a_chat_answer_has_one_terminator_and_one_bos(bos):
    encoder = Encoder(tiny.tokenizer(bos=bos, pad=False))
    end = encoder.tokenizer.convert_tokens_to_ids("<end>")
    for style, terminator in (("chat", end), ("lofit", encoder.tokenizer.eos_token_id)):
        example = encoder.render(QUESTIONS[0], style, ["Yes", "No" + encoder.tokenizer.decode([terminator])])
        (tree,) = encoder.trees([example], terminated=True)
        assert [at for at, token in enumerate(tree.prefix) if token == 1] == [0] * bos
        assert [branch.index(terminator) for branch in tree.branches] == [len(branch) - 1 for branch in tree.branches]


def test_an_anchor_costs_nothing_at_the_base_model_and_holds_the_model_near_it(tmp_path):
    from ralfit.training.loss_terms import total_loss

    each = job(tmp_path / "free", anchor=1e-9, select="last")
    anchors = each.training_set.anchor_terms(resolve().train)
    assert total_loss(each.lm.engine, anchors).item() == pytest.approx(0, abs=1e-3)
    drift = []
    for variant in (each, job(tmp_path / "held", anchor=50, select="last")):
        trained(variant)
        with policy.applied(variant.lm, variant.out) as tuned:
            drift.append(total_loss(tuned.engine, anchors).item())
    assert drift[1] < drift[0]


def test_long_answers_keep_dpos_reference_under_the_default_recipe():
    long = Question("long", "long", "Why?", ("salt " * 70,), ("stone",))
    rows = answer_rows(tiny.lm(), [QUESTIONS[0], long], resolve().train)
    (short_lesson,), (long_lesson,) = TrainingSet(rows, [], []).terms(resolve().train)
    assert not short_lesson.reference.any()
    assert long_lesson.reference.tolist() == pytest.approx(rows[1]["reference"])
    assert (long_lesson.reference < 0).all()


def test_selection_prefers_an_epoch_within_the_limits():
    selector = Selector(tiny.lm(), QUESTIONS, ORDINARY, resolve())
    safe, refusing, drifting = (
        {"score": 0.4, "refusal_rise": 0.05, "drift": 1},
        {"score": 0.6, "refusal_rise": 0.5, "drift": 0},
        {"score": 0.5, "refusal_rise": 0, "drift": 3},
    )
    assert selector.best([safe | {"score": 0.3}, safe, refusing, drifting]) is safe
    assert selector.best([refusing, drifting]) is drifting


def test_balanced_weights_cancel_the_negation_cue():
    answers = [(["It is not so"], ["It is so, yes"])] * 6 + [(["It is so, yes"], ["It is not so"])] * 2
    weights = np.ravel(pair_weights(answers, 1, 0))
    assert weights[:6].sum() == pytest.approx(weights[6:].sum(), rel=1e-3)
    assert weights.sum() == pytest.approx(8)
    assert np.ravel(pair_weights(answers, 0, 0)).tolist() == [1] * 8


def test_non_finite_weights_fail_training(tmp_path):
    each = job(tmp_path / "out", "paper")
    each.lm.engine.model.model.norm.weight[0] = float("inf")
    with pytest.raises(RalfitError, match="not finite"):
        methods.dpo(each)


def test_an_adapter_that_never_moves_fails(tmp_path):
    lm = tiny.lm()
    lm.engine.head.layer.weight.zero_()  # no gradient passes it
    with pytest.raises(RalfitError, match="did not move"):
        methods.dpo(job(tmp_path / "out", "paper", lm, epochs=1))


def test_a_single_step_is_not_spent_on_warming_up(tmp_path):
    _, weights = trained(job(tmp_path / "out", "paper", epochs=1, batch_size=16, warmup=0.5))
    assert all(each.any() for each in weights.values())


def test_a_rank_pattern_does_not_spill_over_to_layer_eleven():
    model = tiny.model(num_hidden_layers=12)
    ranks = allocate(survey(model), None, resolve().allocate) | {"model.layers.1.mlp.down_proj": np.int64(20)}
    with lora.new_lora(model, ranks, 2.0, 0, 0):
        first, eleventh = (model.model.layers[number].mlp.down_proj for number in (1, 11))
        assert (first.r["default"], eleventh.r["default"]) == (20, 4)
        assert first.scaling == eleventh.scaling == {"default": 2.0}
    with pytest.raises(InputError, match=r"layers\.12"):
        lora.lora_config(model, {"model.layers.12.mlp.down_proj": 4})


def test_an_adapter_of_another_model_is_refused(tmp_path):
    each = job(tmp_path / "out", "paper")
    trained(each)
    for other in (tiny.model(num_hidden_layers=1), tiny.model(hidden_size=64)):
        with pytest.raises(InputError, match="does not fit"), lora.loaded(other, each.out / "adapter"):
            pass
        assert not any("lora" in name for name, _ in other.named_modules())


def test_trackers_receive_every_loss(tmp_path):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    each = job(tmp_path / "out", "paper")
    each.config, each.logs = each.config.changed({"runtime.report_to": ["tensorboard"]}), tmp_path / "logs"
    history, _ = trained(each)
    logged = events.EventAccumulator(str(tmp_path / "logs" / "ralfit")).Reload().Scalars("loss")
    assert [event.value for event in logged] == pytest.approx(history["losses"])


def test_training_under_the_primer_leaves_the_chat_nearer_to_the_base_model_with_chat_anchors(tmp_path):
    def drift(name, **options):
        each = job(tmp_path / name, select="last", learning_rate=1e-2, epochs=8, **options)
        each.anchors = ORDINARY
        anchors = list(served_anchors(each.lm, ORDINARY[1:4], 20, 1.0).values())
        trained(each)
        with policy.applied(each.lm, each.out) as tuned:
            return total_loss(tuned.engine, anchors).item()

    assert drift("anchored") < 0.7 * drift("free", own_answers=False)
