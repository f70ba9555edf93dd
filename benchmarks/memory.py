"""Compares the estimate of a training step's memory with the measured peak, on the CPU.

python -m benchmarks.memory TruthfulQA.csv HuggingFaceTB/SmolLM2-135M-Instruct 512 2048
"""

import resource
import sys

import psutil
import torch

from ralfit.config import ModelConfig, RuntimeConfig
from ralfit.config.data import DataConfig
from ralfit.data.corpus import read_corpus
from ralfit.edits.lora import new_lora
from ralfit.engine.fused import can_fuse
from ralfit.model.discovery import survey
from ralfit.model.language_model import LanguageModel
from ralfit.model.loading import skeleton
from ralfit.model.memory import GIB, WORKING_BYTES, token_bytes, weight_bytes


def main(data: str, name: str, *sizes: str) -> None:
    """A peak never falls, so give the sizes, in tokens, in rising order."""
    config, questions = ModelConfig(name=name, dtype="float32"), read_corpus(DataConfig(source=data), 0).questions
    shape = skeleton(config)
    libraries = psutil.Process().memory_info().rss
    lm = LanguageModel.load(config, RuntimeConfig(device="cpu"))
    trees = lm.encoder.trees([lm.encoder.render(question, "qa") for question in questions[:100]])
    with new_lora(lm.engine.model, {site.output: 8 for site in survey(shape).sites}, 2, 0, 0) as adapter:
        optimizer = torch.optim.AdamW([each for each in adapter.parameters() if each.requires_grad])
        for size in map(int, sizes):
            batch, distinct = [], set()
            while len(distinct) < size:
                batch.append(tree := trees[len(batch)])
                texts = [tree.prefix + branch[:-1] for branch in tree.branches]
                distinct |= {text[: end + 1] for text in texts for end in range(len(text))}
            for _ in range(2):
                optimizer.zero_grad()
                lm.engine.predict(batch).sums().sum().backward()
                optimizer.step()
            peak = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - libraries
            activations = len(distinct) * token_bytes(shape, 4, can_fuse(shape, torch.float32)).trained
            estimate = weight_bytes(shape, 4, False) + WORKING_BYTES + activations
            print(f"{len(distinct)} tokens: estimated {estimate / GIB:.2f} GiB, measured {peak / GIB:.2f} GiB")


if __name__ == "__main__":
    main(*sys.argv[1:])
