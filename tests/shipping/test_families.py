"""Each family's tiny twin in every format, loaded with its checkpoint's own class as a server would."""

import pytest
import torch
import transformers
import twins
from gguf import GGUFReader
from peft import PeftModel
from safetensors.torch import load_file

from ralfit.edits.lora import loaded
from ralfit.errors import InputError
from ralfit.model.loading import load_model
from ralfit.shipping.destination import files_in
from shipping.exports import Trained

NO_GGUF = {"qwen2_5_vl", "qwen3_vl", "qwen3_5", "gemma4", "mistral3", "lfm2"}
OLLAMA = {"llama", "qwen2", "gemma2", "mistral", "mixtral", "phi3"}


@torch.no_grad()
def logits(model):
    return model(input_ids=torch.arange(5, 25)[None]).logits


@pytest.mark.parametrize("kind", twins.TWINS)
def test_every_export_keeps_the_checkpoints_names_and_files(kind, tmp_path):
    base, sees = twins.save_twin(tmp_path / "base", kind), twins.TWINS[kind].vision
    auto = transformers.AutoModelForImageTextToText if sees else transformers.AutoModelForCausalLM
    (base / "preprocessor_config.json").write_text("{}")
    trained = Trained(base, tmp_path / "adapter")
    with loaded(model := load_model(trained.config.model, trained.config.runtime), trained.adapter):
        expected = logits(model)
    assert (expected - logits(model)).abs().max() > 0.1

    for format in ("peft", "portable"):
        trained.export(format, tmp_path / format)
        keys = load_file(tmp_path / format / "adapter_model.safetensors")
        assert {".language_model." in key for key in keys} == {bool(sees)}
        with loaded(model, tmp_path / format):  # as `ralfit eval --adapter` does
            torch.testing.assert_close(logits(model), expected, atol=1e-3, rtol=0)
        served = PeftModel.from_pretrained(auto.from_pretrained(base), tmp_path / format)
        torch.testing.assert_close(logits(served), expected, atol=1e-3, rtol=0)

    trained.export("merged", merged := tmp_path / "merged")
    assert set(files_in(base)) <= set(files_in(merged))
    assert load_file(merged / "model.safetensors").keys() == load_file(base / "model.safetensors").keys()
    torch.testing.assert_close(logits(auto.from_pretrained(merged)), expected, atol=1e-3, rtol=0)

    if kind in NO_GGUF:
        with pytest.raises(InputError, match="--format merged"):
            trained.export("gguf", tmp_path / "gguf")
    else:
        assert ("Modelfile" in trained.export("gguf", tmp_path / "gguf")["files"]) == (kind in OLLAMA)
        names = {tensor.name for tensor in GGUFReader(tmp_path / "gguf/adapter.gguf").tensors}
        assert {"blk.1.attn_output.weight.lora_a", "blk.1.attn_output.weight.lora_b"} <= names
