"""Each family's tiny twin through the default recipe and every export. docs/models.md has the same rows."""

import json
import math
from contextlib import nullcontext

import pytest
import tiny
import torch
import transformers
import twins
from gguf import GGUFReader
from peft import PeftModel
from safetensors.torch import load_file

from ralfit.edits.factors import read_factors
from ralfit.edits.lora import WEIGHTS, loaded
from ralfit.errors import InputError
from ralfit.shipping.destination import files_in
from ralfit.training.sampling import decline_token
from ralfit.training.trainer import recomputing_activations, trainable

UNPACKED = {"qwen3_5", "lfm2"}
UNPAGED = UNPACKED | {"gemma2", "gpt_oss"}
NO_GGUF = {"qwen2_5_vl", "qwen3_vl", "qwen3_5", "gemma4", "mistral3", "lfm2"}
MATRICES = {"attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"}
OLLAMA = {"llama", "qwen2", "gemma2", "mistral", "mixtral", "phi3"}


def gradients_kept_and_recomputed(engine, adapter, trees):
    """Large models on small cards are planned with the second."""
    with loaded(engine.model, adapter, trainable=True):
        for keeping in (nullcontext(), recomputing_activations(engine)):
            with keeping:
                gradients = torch.autograd.grad(engine.predict(trees).sums().sum(), trainable(engine.model))
            yield gradients


@pytest.mark.parametrize("kind", twins.TWINS)
def test_a_family_is_tuned_and_every_export_gives_the_same_in_its_own_classes(kind, tuned, tmp_path):
    twin, base = twins.TWINS[kind], twins.save_twin(tmp_path / "base", kind)
    (base / "preprocessor_config.json").write_text("{}")
    tuner, split, adapter, metrics = tuned(base, tmp_path / "out")
    lm, limits = tuner.lm, tuner.lm.engine.limits
    assert math.isfinite(metrics["mc2"]) and math.isfinite(metrics["wrong"])
    assert json.loads((tmp_path / "out/history.json").read_text())["balance"]["questions"] == len(split.validation)
    assert (limits.packs, limits.pages) == (kind not in UNPACKED, kind not in UNPAGED)
    assert sorted(lm.encoder.tokenizer.convert_ids_to_tokens(list(lm.encoder.end_tokens))) == sorted(twin.ends)
    assert lm.encoder.decode([decline_token(lm, tuner.config)]).strip() == "I"

    examples = [lm.encoder.render(question, "chat") for question in tiny.questions(2)]
    (untuned, _), (tree, _) = lm.score(examples), lm.encoder.trees(examples)

    def found(folder):
        with loaded(lm.engine.model, folder):
            (scores, _), (answers, _) = lm.score(examples), lm.write(examples, 4, samples=1)
        return {tree.branches[0]: scores[0]} | {each.tokens: each.log_prob for each in answers}

    @torch.no_grad()
    def served(model):
        """Loaded with the checkpoint's own class, as a server would."""
        return {branch: tiny.plain_log_probs(model, tree.prefix, branch).sum().item() for branch in expected}

    expected = found(adapter)
    assert abs(expected[tree.branches[0]] - untuned[0]) > 0.01
    torch.testing.assert_close(*gradients_kept_and_recomputed(lm.engine, adapter, [tree]), atol=1e-3, rtol=1e-3)
    auto = transformers.AutoModelForImageTextToText if twin.vision else transformers.AutoModelForCausalLM
    for format in ("peft", "portable"):
        tuner.export(adapter, out := tmp_path / format, format)
        assert {".language_model." in key for key in load_file(out / WEIGHTS)} == {bool(twin.vision)}
        assert found(out) == pytest.approx(expected, abs=1e-3)
        assert served(PeftModel.from_pretrained(auto.from_pretrained(base), out)) == pytest.approx(expected, abs=1e-3)

    tuner.export(adapter, merged := tmp_path / "merged", "merged")
    assert set(files_in(base)) <= set(files_in(merged))
    assert load_file(merged / "model.safetensors").keys() == load_file(base / "model.safetensors").keys()
    assert served(auto.from_pretrained(merged)) == pytest.approx(expected, abs=1e-3)

    if kind in NO_GGUF:
        with pytest.raises(InputError, match="--format merged"):
            tuner.export(adapter, tmp_path / "gguf", "gguf")
    else:
        assert ("Modelfile" in tuner.export(adapter, tmp_path / "gguf", "gguf")["files"]) == (kind in OLLAMA)
        tensors = GGUFReader(tmp_path / "gguf/adapter.gguf").tensors
        assert len(tensors) == 2 * len(read_factors(tuner.lm.engine.model, adapter))
        assert {tensor.name.split(".")[2] for tensor in tensors} <= MATRICES
