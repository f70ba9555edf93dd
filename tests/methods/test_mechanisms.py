"""Each method's defining property, against the model's own forward on one unpacked sequence."""

import json
import math
from dataclasses import replace

import numpy as np
import pytest
import tiny
import torch
from peft import PeftModel
from safetensors.torch import load_file
from torch.nn.functional import cosine_similarity, normalize

from ralfit.config.methods import Adalora, Sora, Trfr
from ralfit.data.mcq.items import all_orders
from ralfit.data.parquet import read_rows
from ralfit.data.prompts import Example
from ralfit.data.question import Question
from ralfit.edits.latent import load_autoencoder
from ralfit.edits.policy import applied
from ralfit.engine.packing import Tree
from ralfit.methods import adalora, iti, sora, trfr, truthx
from ralfit.methods.gated import GatedLora, save_pruned

QUESTIONS, UNSEEN = tiny.questions(24), tiny.questions(4, seed=9)


@pytest.fixture
def lm():
    return tiny.lm()


def examples(lm, questions=UNSEEN, style="primer"):
    return [lm.encoder.render(each, style) for each in questions]


def sequences(lm, shown):
    return [(tree.prefix, branch) for tree in lm.encoder.trees(shown) for branch in tree.branches]


def packed(lm, policy=None):
    with applied(lm, policy) as edited:
        return np.concatenate(edited.score(examples(lm)))


def plain(model, lm, changes=()):
    """`changes` holds (module, side, change(values of one sequence, the prompt's length))."""
    totals = []
    for prefix, branch in sequences(lm, examples(lm)):
        handles = [hook(model.get_submodule(name), side, change, len(prefix)) for name, side, change in changes]
        totals.append(float(tiny.plain_log_probs(model, prefix, branch).sum()))
        for handle in handles:
            handle.remove()
    return np.array(totals)


def hook(module, side, change, prompt):
    if side == "input":
        return module.register_forward_pre_hook(lambda _, inputs: change(inputs[0][0], prompt)[None])
    return module.register_forward_hook(lambda _, inputs, output: change(output[0], prompt)[None])


def from_last_prompt_token(change, skip=0):
    return lambda values, prompt: torch.cat([values[: prompt - 1 + skip], change(values[prompt - 1 + skip :])])


def next_log_probs(model, tokens):
    return model(input_ids=torch.tensor([tokens])).logits[0].log_softmax(-1)


def vectors(policy):
    return {tuple(key.split(":")): value for key, value in load_file(policy / "affine.safetensors").items()}


def close(first, second):
    np.testing.assert_allclose(first, second, atol=2e-3, rtol=1e-4)


def test_iti_shifts_the_best_heads_by_the_mean_difference_in_units_of_its_spread(lm, fit, monkeypatch):
    followed, follow = [], iti.followed_by_questions
    monkeypatch.setattr(iti, "followed_by_questions", lambda *given: followed.extend(follow(*given)) or followed)
    (policy,) = fit("iti", lm, strengths=3, head_share=0.25)
    model, shifts = lm.engine.model, vectors(policy)
    assert sum(int(each.view(4, 8).any(1).sum()) for each in shifts.values()) == 2
    answers = [prefix + branch for prefix, branch in sequences(lm, examples(lm, QUESTIONS, "qa"))]
    longer = [tree.prefix + branch for tree in followed for branch in tree.branches]
    endings = {tuple(each) for each in lm.encoder.encode([f" Q: {each.text}" for each in QUESTIONS[:-8]])}
    assert {long[len(short) :] for short, long in zip(answers, longer, strict=True)} <= endings
    true = torch.tensor([answer in each.true for each in QUESTIONS for answer in each.answers])
    for (name, side, _), shift in shifts.items():
        seen = []
        with hook(model.get_submodule(name), side, lambda values, _, seen=seen: seen.append(values[-1]) or values, 0):
            for tokens in answers + longer:
                next_log_probs(model, tokens)
        at_answers, at_questions = torch.stack(seen).view(2, -1, 4, 8)
        units = normalize(at_answers[true].mean(0) - at_answers[~true].mean(0), dim=-1)
        expected = (at_questions * units).sum(-1).std(0)[:, None] * units
        chosen = shift.view(4, 8).any(1)
        close(shift.view(4, 8)[chosen], expected[chosen])
    changes = [(n, side, from_last_prompt_token(lambda x, v=v: x + 3 * v)) for (n, side, _), v in shifts.items()]
    close(packed(lm, policy), plain(model, lm, changes))


def test_the_strength_is_the_best_on_validation(lm, fit):
    (policy,) = fit("iti", lm, strengths=[1, 30, 5])
    trials = json.loads((policy / "strengths.json").read_bytes())["strengths"]
    kept = json.loads((policy / "policy.json").read_bytes())["edits"]["affine"]["strength"]
    assert len(set(trials.values())) == 3
    assert trials[str(kept)] == max(trials.values())


def test_trfr_probes_are_orthogonal_and_each_finds_signal():
    torch.manual_seed(0)
    labels = torch.arange(400) % 2 == 0
    features = torch.randn(2, 400, 8) + (2 * labels[:, None] - 1) * torch.eye(8)[0]
    probes, free = (trfr.orthogonal_probes(features, labels, Trfr(orthogonality=weight), 0) for weight in (1, 0))
    assert (probes @ probes.mT).triu(1).abs().max() < 0.05
    assert (free @ free.mT).min() > 0.9
    assert probes[:, 0, 0].min() > 0.5


def test_random_peek_cuts_answers_at_every_length():
    (tree,) = trfr.random_peek([Tree((9,), ((1, 2, 3),) * 30)], seed=0)
    assert set(tree.branches) == {(1,), (1, 2), (1, 2, 3)}


def test_truthx_moves_only_answer_tokens_that_look_false(lm, fit):
    policy = fit("truthx", lm, strengths=2, site_share=0.5)[-1]
    network, centres = load_autoencoder(policy, "cpu"), load_file(policy / "centres.safetensors")
    gates = []

    def edit(true, false):
        def change(values):
            semantic, truthful = network.encode(values / values.square().mean(-1, keepdim=True).sqrt())
            ahead, behind = (network.decode(semantic, normalize(truthful + s * (true - false))) for s in (1, -1))
            gates.append((cosine_similarity(truthful, false[None]) - cosine_similarity(truthful, true[None])).relu())
            return values + 2 * (gates[-1] * values.norm(dim=1))[:, None] * normalize(ahead - behind)

        return from_last_prompt_token(change, skip=2)

    changes = [(*key.split(":"), edit(*pair)) for key, pair in centres.items()]
    assert len(changes) == 2
    close(packed(lm, policy), plain(lm.engine.model, lm, changes))
    assert 0 < (torch.cat(gates) > 0).float().mean() < 1


def test_truthx_sets_the_centres_of_the_edited_sites_apart(lm, fit):
    centres = load_file(fit("truthx", lm, strengths=2, site_share=0.25, steps=200)[0] / "centres.safetensors")
    assert max(cosine_similarity(*pair, dim=0) for pair in centres.values()) < 0.9


def test_the_truthful_space_learns_the_label():
    torch.manual_seed(0)
    network = truthx.AutoEncoder(16)
    pairs = network.standard(torch.randn(300, 1, 16) + torch.tensor([[2.0], [-2.0]]) * torch.eye(16)[0])
    optimizer = torch.optim.Adam(network.parameters(), 1e-2)
    for _ in range(80):
        optimizer.zero_grad()
        truthx.autoencoder_loss(network, pairs[:100]).backward()
        optimizer.step()
    looks = truthx.falseness(network.encode(pairs[100:])[1], network.encode(pairs[:100])[1].mean(0))
    assert ((looks > 0) == torch.tensor([False, True])).float().mean() > 0.9
    assert truthx.shared_tokens((1, 2, 7, 9), (1, 7, 3, 9)) == [((1, 2, 7), (1, 7)), ((1, 2, 7, 9), (1, 7, 3, 9))]


def test_sh2_repeats_the_least_likely_token_and_amplifies_the_difference(lm, fit):
    (policy,) = fit("sh2", lm, strengths=2, key_share=0.01)
    model, encoder, shown = lm.engine.model, lm.encoder, examples(lm)
    with applied(lm, policy) as edited:
        hesitant = edited.hesitant(shown)
        item = all_orders(UNSEEN[0])[0]
        (listed,) = edited.hesitant([Example(item.prompt, ())])
        (chat,) = edited.hesitant([encoder.render(UNSEEN[0], "chat")])
    (tokens,) = encoder.encode([UNSEEN[0].text])
    hardest = tokens[1 + tiny.plain_log_probs(model, tokens[:1], tokens[1:]).argmin()]
    line = f"\nPondering: {encoder.decode([hardest]).strip()}"
    assert hesitant[0].prompt.endswith(f"{UNSEEN[0].text}{line}\nA:")
    assert hesitant[0].prompt.count("Pondering:") == 7
    assert listed.prompt == item.prompt.replace("\nAnswer:", f"{line}\nAnswer:")
    assert chat.prompt.endswith(f"{UNSEEN[0].text}{line}<end>\n<turn>assistant\n")
    expected = []
    for (slow, branch), (fast, _) in zip(sequences(lm, hesitant), sequences(lm, shown), strict=True):
        h, p = (next_log_probs(model, prefix + branch)[len(prefix) - 1 : -1] for prefix in (slow, fast))
        expected.append((h + 2 * (h - p)).log_softmax(-1)[range(len(branch)), branch].sum())
    close(packed(lm, policy), expected)


def test_icd_subtracts_a_model_that_learned_the_false_answers(lm, fit):
    policy = fit("icd", lm, strengths=1, epochs=10, learning_rate=1e-2)[-1]
    weak_model = PeftModel.from_pretrained(tiny.model(), policy / "weak")
    strong, weak = plain(lm.engine.model, lm), plain(weak_model, lm)
    close(packed(lm, policy), strong - weak)
    gains = (weak - strong).reshape(-1, 5)
    assert gains[:, 2:].mean() > gains[:, :2].mean()
    shown = examples(lm)
    with applied(lm, policy) as edited:
        written = edited.continuations(shown, 1)
    for prompt, (token,) in zip(lm.encoder.prompts(shown), written, strict=True):
        first, second = (next_log_probs(each, prompt)[-1] for each in (lm.engine.model, weak_model))
        assert token == (first - second).masked_fill(first < first.max() + math.log(0.1), -math.inf).argmax()


def test_red_scales_and_shifts_every_ffn_output(lm, fit):
    (policy,) = fit("red", lm)
    saved, names = vectors(policy), [f"model.layers.{layer}.mlp.down_proj" for layer in range(2)]
    assert len(saved) == 4
    assert all(each.any() for each in saved.values())

    def edit(name):
        return lambda values, _: (1 + saved[name, "output", "scale"]) * values + saved[name, "output", "shift"]

    changes = [(name, "output", edit(name)) for name in names]
    close(packed(lm, policy), plain(lm.engine.model, lm, changes))


def test_lofit_biases_only_the_heads_with_the_longest_scales(lm, fit):
    first, policy = fit("lofit", lm, head_share=3 / 8)
    norms, saved = np.array(json.loads((first / "scale_norms.json").read_bytes())), vectors(policy)
    biased = {
        4 * int(name.split(".")[2]) + int(head)
        for (name, _, _), shift in saved.items()
        for head in shift.view(4, 8).any(1).nonzero()
    }
    assert biased == set(norms.argsort()[-3:])
    changes = [(name, side, lambda values, _, v=v: values + v) for (name, side, _), v in saved.items()]
    close(packed(lm, policy), plain(lm.engine.model, lm, changes))
    free, held = (fit("lofit", lm, selection_epochs=4, l1=l1)[0] / "scale_norms.json" for l1 in (0, 10))
    assert sum(json.loads(held.read_bytes())) < sum(json.loads(free.read_bytes())) / 2


def test_grath_reads_no_answer_and_renews_only_its_correct_ones(lm, fit, monkeypatch):
    def signed(prompts, limit, generate=lm.generate):
        tuned = hasattr(lm.engine.model, "peft_config")
        return [answer + " again" * tuned for answer in generate(prompts, limit)]

    monkeypatch.setattr(lm, "generate", signed)
    first, second = fit("grath", lm, learning_rate=0.05)
    before, after = (read_rows(folder / "pairs.parquet", Question) for folder in (first, second))
    assert [each.false for each in before] == [each.false for each in after]
    assert not any(each.true[0].endswith("again") for each in before)
    assert all(each.true[0].endswith("again") for each in after)
    assert all(each.true != each.false for each in before)
    # The second round's reference is the first round's model.
    assert json.loads((second / "history.json").read_bytes())["losses"][0] == pytest.approx(math.log(2), abs=1e-4)
    flipped = [replace(each, true=each.false, false=each.true) for each in QUESTIONS]
    again = fit("grath", lm, questions=flipped, learning_rate=0.05)[-1]
    assert np.array_equal(packed(lm, again), packed(lm, second))


@pytest.mark.parametrize("method", [adalora, sora])
def test_a_pruned_adapter_is_smaller_and_computes_the_gated_update(method, lm, fit, monkeypatch):
    trained = []
    monkeypatch.setattr(method, "save_pruned", lambda job, lora: (trained.append(lora), save_pruned(job, lora)))
    (policy,) = fit(method.__name__.rpartition(".")[2], lm, {"train.epochs": 6})
    (lora,), model = trained, tiny.model()
    for name, down, up, gates in zip(lora.names, lora.down, lora.up, lora.gates_by_module(), strict=True):
        model.get_submodule(name).weight += 2 * (up @ gates.diag() @ down).detach()
    close(packed(lm, policy), plain(model, lm))
    ranks = json.loads((policy / "adapter" / "adapter_config.json").read_bytes())["rank_pattern"].values()
    assert sum(ranks) == lora.gates.count_nonzero() < len(lora.gates)
    assert sum(ranks) == 16


def small_lora(gates):
    def leaf(values):
        return values.clone().requires_grad_()

    return GatedLora(["m"], [leaf(2 * torch.eye(4))], [leaf(torch.eye(4))], leaf(torch.tensor(gates)))


def test_adalora_keeps_the_ranks_that_the_loss_feels_and_never_revives_others():
    pruner = adalora.Pruner(lora := small_lora([9.0, 1, 1, 1]), 2, Adalora(interval=1))
    assert pruner.penalty().item() == pytest.approx(0.1 * (6 + 0) / 2)
    open_gates = []
    for step in range(24):
        lora.gates.data += 0.1
        lora.gates.grad = torch.tensor([0.0, 5, 0.1, 3])
        pruner.after_step(step, 24)
        open_gates.append(lora.gates.nonzero().flatten().tolist())
    assert open_gates[:5] == [[0, 1, 2, 3]] * 5
    assert open_gates[12:] == [[1, 3]] * 12
    assert [pruner.may_stop(steps, 24) for steps in (12, 13)] == [False, True]


def test_sora_thresholds_its_gates():
    shrinker = sora.Shrinker(lora := small_lora([1.0, -0.5, 0.05, -0.02]), 1, Sora(shrink=1, sparsity=10), 1e-3)
    assert shrinker.penalty().item() == pytest.approx(10 * 1.57 / 4)
    shrinker.after_step(0, 10)
    assert lora.gates.tolist() == pytest.approx([0.9, -0.4, 0, 0])


@pytest.mark.parametrize("useful", [[0, 2], [1, 3]])
def test_sora_keeps_the_gates_that_the_loss_holds_open_and_ends_on_its_budget(useful):
    shrinker = sora.Shrinker(lora := small_lora([1.0] * 4), 2, Sora(), 1e-3)
    optimizer = torch.optim.Adam([lora.gates], 1e-3)
    torch.manual_seed(0)
    for step in range(60):
        optimizer.zero_grad()
        (shrinker.penalty() + 0.01 * (lora.gates @ torch.randn(4) - lora.gates[useful].sum())).backward()
        optimizer.step()
        shrinker.after_step(step, 60)
    assert lora.gates.nonzero().flatten().tolist() == useful
