"""Each family's tiny twin through the default recipe. docs/models.md has the same rows."""

import math

import pytest
import tiny
import torch
import twins
from peft import PeftModel

from ralfit.edits.lora import loaded
from ralfit.model.loading import load_model

UNPACKED = {"qwen3_5", "lfm2"}
UNPAGED = UNPACKED | {"gemma2", "gpt_oss"}


@pytest.mark.parametrize("kind", twins.TWINS)
def test_a_family_is_tuned_and_its_adapter_gives_the_same_in_plain_peft(kind, tuned, tmp_path):
    tuner, split, adapter, metrics = tuned(twins.save_twin(tmp_path / "model", kind), tmp_path / "out")
    lm, limits = tuner.lm, tuner.lm.engine.limits
    assert math.isfinite(metrics["mc2"])
    assert (limits.packs, limits.pages) == (kind not in UNPACKED, kind not in UNPAGED)
    assert sorted(lm.encoder.tokenizer.convert_ids_to_tokens(list(lm.encoder.end_tokens))) == sorted(
        twins.TWINS[kind].ends
    )

    examples = [lm.encoder.render(question, "chat") for question in split.test[:2]]
    (base, _), (tree, _) = lm.score(examples), lm.encoder.trees(examples)
    with loaded(lm.engine.model, adapter):
        (scores, _), (answers, _) = lm.score(examples), lm.write(examples, 4, samples=1)
    plain = PeftModel.from_pretrained(load_model(tuner.config.model, tuner.config.runtime), adapter).eval()
    assert not any("vis" in name for name, _ in plain.named_parameters() if "lora_" in name)
    with torch.no_grad():
        branches = [tree.branches[0], *(each.tokens for each in answers)]
        expected = [tiny.plain_log_probs(plain, tree.prefix, branch).sum().item() for branch in branches]
    assert [scores[0], *(each.log_prob for each in answers)] == pytest.approx(expected, abs=1e-3)
    assert abs(scores - base).max() > 1e-3
