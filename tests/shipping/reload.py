"""Reloads exports as a user's server would: with transformers and peft alone. Prints each one's largest error."""

import json
import sys
from pathlib import Path

import torch
from peft import PeftModel
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM

base, adapter, exports = map(Path, sys.argv[1:])


def load(folder=base):
    return AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)


@torch.no_grad()
def logits(model):
    return model(input_ids=torch.arange(5, 45)[None]).logits


@torch.no_grad()
def by_formula(scale):
    """Applies the portable tensors by hand, ignoring PEFT's patterns."""
    model, folder = load(), exports / "portable"
    config, tensors = (
        json.loads((folder / "adapter_config.json").read_text()),
        load_file(folder / "adapter_model.safetensors"),
    )
    assert len({len(value) for key, value in tensors.items() if "lora_A" in key}) == 1
    for key, down in tensors.items():
        if "lora_A" in key:
            module = model.get_submodule(key.removeprefix("base_model.model.").removesuffix(".lora_A.weight"))
            module.weight += scale(config, down) * tensors[key.replace("lora_A", "lora_B")] @ down
    return model


trained = logits(PeftModel.from_pretrained(load(), adapter))
models = {name: PeftModel.from_pretrained(load(), exports / name) for name in ("peft", "portable")}
models |= {
    "merged": load(exports / "merged"),
    "alpha over r": by_formula(lambda config, down: config["lora_alpha"] / config["r"]),
    "alpha over the tensor's rank": by_formula(lambda config, down: config["lora_alpha"] / len(down)),
    "base": load(),
}
assert "ralfit" not in sys.modules
print(json.dumps({name: float((logits(model) - trained).abs().max()) for name, model in models.items()}))
