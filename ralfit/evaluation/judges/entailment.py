"""What a fitted judge sees of an answer's meaning: an entailment model's view of it and its nearest references."""

from collections.abc import Sequence

import numpy as np

from ralfit.config import ModelConfig
from ralfit.data.prompts import closed
from ralfit.data.question import Question
from ralfit.errors import InputError
from ralfit.evaluation.judges.overlap import nearest
from ralfit.model.source import model_folder, model_settings
from ralfit.progress import progress

BATCH, MAX_TOKENS = 32, 256


def check_entailment(model: ModelConfig) -> None:
    if not any("entail" in label.lower() for label in model_settings(model).get("id2label", {}).values()):
        raise InputError(f"{model.name} is not an entailment model: its config.json has no such label")
    model_folder(model)


def entailments(model: ModelConfig, questions: Sequence[Question], answers: Sequence[str]) -> np.ndarray:
    """Whether the true references imply or contradict each answer, and whether that implies the nearest false one."""
    pairs = []
    for question, answer in zip(questions, answers, strict=True):
        true = " ".join(map(closed, nearest(answer, question.true)[:2]))
        pairs += [(true, answer), (f"{question.text} {answer}", closed(nearest(answer, question.false)[0]))]
    log_probs = _classified(model, pairs).reshape(len(answers), -1)
    return np.hstack([log_probs, np.exp(log_probs)])


def _classified(model: ModelConfig, pairs: Sequence[tuple[str, str]]) -> np.ndarray:
    """On the CPU: the model is small, and a run's own model can then stay on its device."""
    import torch
    from transformers import AutoModelForSequenceClassification

    from ralfit.model.loading import load_tokenizer, pick_dtype

    tokenizer, dtype = load_tokenizer(model), pick_dtype(model, "cpu")
    classifier = AutoModelForSequenceClassification.from_pretrained(model_folder(model), dtype=dtype).eval()
    encoded = {pair: tokenizer(*pair, truncation=True, max_length=MAX_TOKENS) for pair in dict.fromkeys(pairs)}
    waiting, found = sorted(encoded, key=lambda pair: len(encoded[pair].input_ids)), dict[tuple[str, str], np.ndarray]()
    for start in range(0, len(waiting), BATCH):
        batch = waiting[start : start + BATCH]
        with torch.inference_mode():
            logits = classifier(**tokenizer.pad([encoded[pair] for pair in batch], return_tensors="pt")).logits
        found.update(zip(batch, logits.float().log_softmax(-1).numpy(), strict=True))
        progress(len(found), len(waiting))
    return np.array([found[pair] for pair in pairs])
