"""Exports of random adapters, which need no run."""

import json

import torch

from ralfit.config import resolve
from ralfit.data.question import Question
from ralfit.edits.lora import new_lora, save_adapter
from ralfit.model.discovery import survey
from ralfit.model.loading import load_model
from ralfit.model.provenance import TRAINED_ON
from ralfit.shipping.export import export

FACTS = {
    "run": "this-run",
    "model_identity": "digest",
    "data": {"name": "faq.csv", "questions": 1, "digest": "digest"},
    "refit": False,
    "folds": 1,
    "questions": 1,
    "metrics": {"base": {}, "tuned": {}},
    "intervals": {},
    "verdict": {"grade": "unclear", "headline": "Nothing was measured.", "findings": [], "improved": [], "worse": []},
    "notices": [],
}


class Trained:
    """A model with a random adapter in every matrix that ralfit can tune, at several ranks."""

    def __init__(self, model, folder, spread=0.1, layers=None, **options):
        self.config = resolve("default", {"model.dtype": "float32"} | options, model=str(model))
        self.adapter = folder
        base = load_model(self.config.model, self.config.runtime)
        sites = [site for site in survey(base).sites if layers is None or site.layer in layers]
        modules = [name for site in sites for name in site.matrices.values()]
        keys = {name.replace("q_proj", "k_proj") for name in modules if name.endswith(".q_proj")}
        modules += [name for name, _ in base.named_modules() if name in keys]
        with new_lora(base, {name: 1 + place % 3 for place, name in enumerate(modules)}, 2.0, 0.0, 0) as adapter:
            for name, weight in adapter.named_parameters():
                if "lora_B" in name:
                    torch.nn.init.normal_(weight, std=spread)
            save_adapter(adapter, folder)
        (folder / TRAINED_ON).write_text(json.dumps([folder.name]))

    def export(self, format, out, overwrite=False, facts=FACTS, **fields):
        questions = [Question("id", "group", "A private question?", ("A private answer",), (), **fields)]
        return export(self.config, self.adapter, format, out, facts, questions, overwrite=overwrite)
