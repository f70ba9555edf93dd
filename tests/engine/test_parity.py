import random

import numpy as np
import pytest
import tiny
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from ralfit.engine import attention, guard
from ralfit.engine.core import Tap
from ralfit.engine.generation import View, generate
from ralfit.engine.guard import guarded_engine
from ralfit.engine.layouts import additive_mask
from ralfit.engine.packing import Span, Tree, packed_batches
from ralfit.errors import InputError, RalfitError
from ralfit.model.discovery import survey

UNPACKED = {"lfm2", "bloom", "t5", "mt5"}


def trees(stem=70):
    """Short prompts, prompts on a long stem (past the sliding windows), and answers that start alike."""
    pick = random.Random(0)

    def tokens(count):
        return tuple(pick.randrange(3, tiny.VOCABULARY) for _ in range(count))

    shared, opening = tokens(stem), tokens(2)
    prefixes = [tokens(size) for size in (1, 5, 12, 20)] + [shared + tokens(size) for size in (1, 2, 3, 4, 9)]
    return [Tree(prefix, (opening + tokens(3), tokens(1), opening, tokens(9), opening)) for prefix in prefixes]


def plain_scores(model):
    return torch.stack([tiny.plain_log_probs(model, t.prefix, b).sum() for t in trees() for b in t.branches])


@pytest.mark.parametrize("kind", tiny.ARCHITECTURES)
def test_scores_and_gradients_equal_a_plain_pass(kind):
    model = tiny.model(kind)
    engine = guarded_engine(model, pack_tokens=128)
    assert engine.limits.packs == (kind not in UNPACKED)
    np.testing.assert_allclose(np.concatenate(engine.score(trees())), plain_scores(model), atol=2e-4)

    weights = [engine.modules[site.output].weight.requires_grad_() for site in survey(model).sites]
    mix = torch.linspace(-1, 1, 45)
    packed = torch.autograd.grad(engine.predict(trees()).sums() @ mix, weights)
    for ours, theirs in zip(packed, torch.autograd.grad(plain_scores(model) @ mix, weights), strict=True):
        assert (ours - theirs).norm() < 1e-4 * theirs.norm()


@pytest.mark.parametrize("kind", [kind for kind in tiny.ARCHITECTURES if "t5" not in kind])
def test_activations_equal_a_plain_pass(kind):
    engine = guarded_engine(tiny.model(kind), pack_tokens=64)
    taps = [Tap(site.output) for site in survey(engine.model).sites]
    windows = list(engine.activations(trees(), taps))
    for tap in taps:
        seen = []
        hook = lambda _, inputs, output, seen=seen: seen.append(output.flatten(0, -2)[-1])  # noqa: E731
        with engine.modules[tap.module].register_forward_hook(hook):
            plain_scores(engine.model)
        torch.testing.assert_close(torch.cat([each[tap] for each in windows]), torch.stack(seen), atol=2e-4, rtol=1e-4)


def test_an_encoders_activations_depend_on_the_answer():
    engine = guarded_engine(tiny.model("t5"))
    sites = survey(engine.model).sites
    assert [site.kind for site in sites[3:7]] == [
        "encoder-ffn",
        "decoder-attention",
        "decoder-cross-attention",
        "decoder-ffn",
    ]
    (values,) = engine.activations(trees()[1:2], [Tap(site.output) for site in sites])
    assert all(not torch.allclose(each[0], each[1]) and torch.allclose(each[2], each[4]) for each in values.values())


@pytest.mark.parametrize("kind", tiny.ARCHITECTURES)
def test_generation_in_a_batch_equals_one_by_one(kind):
    engine = guarded_engine(tiny.model(kind))
    for prompts in ([t.prefix for t in trees()], [t.prefix for t in trees()[4:]] * 4, [t.prefix for t in trees()[:2]]):
        outputs = generate(engine, [View(prompts)], 6, lambda token: token % 5 == 0)
        for prompt, output in zip(prompts, outputs, strict=True):
            alone = engine.model.generate(torch.tensor([prompt]), max_new_tokens=6, do_sample=False, eos_token_id=-1)
            expected = alone[0, 1 if engine.seq2seq else len(prompt) :].tolist()
            stop = next((at + 1 for at, token in enumerate(expected) if token % 5 == 0), 6)
            assert list(output) == expected[:stop]


def test_the_guard_catches_a_leak_that_the_config_hides(monkeypatch, caplog):
    monkeypatch.setattr(guard, "_ruled_out", lambda *_: None)
    engine = guarded_engine(tiny.model("lfm2"))
    assert not engine.limits.packs
    assert "one sequence a row" in caplog.text


def test_cpu_attention_equals_the_stock_one():
    model = tiny.model()
    expected = plain_scores(model)
    model.set_attn_implementation(attention.NAME)
    np.testing.assert_allclose(np.concatenate(guarded_engine(model).score(trees())), expected, atol=2e-4)


@pytest.mark.parametrize("seed", range(4))
def test_skipping_empty_tiles_changes_neither_attention_nor_its_gradients(seed):
    torch.manual_seed(seed)
    stem, length = 50 * seed, 700 + seed
    owner, at = torch.randint(300, (2, length)).eq(0).cumsum(1), torch.arange(length)
    mask = additive_mask((owner[:, :, None] == owner[:, None]) & (at <= at[:, None]), stem, torch.float32)
    query = torch.randn(2, 4, length, 8, requires_grad=True)
    key, value = (torch.randn(2, 2, stem + length, 8, requires_grad=True) for _ in range(2))
    ours = attention.packed_attention(None, query, key, value, mask)[0]
    stock = torch.nn.functional.scaled_dot_product_attention(query, key, value, mask, enable_gqa=True).transpose(1, 2)
    assert sum(block.mask.numel() for block in attention._plans[mask]) < 0.85 * mask.numel() * query.shape[1]
    gradients = [torch.autograd.grad(each.square().sum(), (query, key, value)) for each in (ours, stock)]
    torch.testing.assert_close((ours, gradients[0]), (stock, gradients[1]), atol=1e-3, rtol=1e-3)
    del mask
    assert not attention._plans


def test_damaged_weights_give_no_score():
    engine = guarded_engine(tiny.model())
    engine.model.model.norm.weight[0] = float("nan")
    with pytest.raises(RalfitError, match="non-finite"):
        engine.score(trees())


def test_a_sequence_past_the_context_is_refused():
    with pytest.raises(InputError, match="at most 64"):
        guarded_engine(tiny.model("gpt2", n_positions=64)).score(trees())


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.lists(st.integers(1, 3), min_size=1, max_size=12), min_size=1, max_size=30), st.integers(12, 40))
def test_each_token_sees_exactly_its_own_past(sequences, width):
    spans = {index: Span(tuple(tokens), 1, len(tokens) - 1) for index, tokens in enumerate(sequences)}
    seen = {}
    for batch in packed_batches(spans, 0, 16, width, 64):
        assert batch.tokens.shape[1] <= width
        for index, (place,) in batch.reads.items():
            row, at = divmod(place, batch.tokens.shape[1])
            visible = [node for node in range(at + 1) if at < batch.ends[row, node]]
            assert batch.positions[row, visible].tolist() == list(range(len(visible)))
            seen[index] = batch.tokens[row, visible].tolist()
    assert seen == dict(enumerate(sequences))
