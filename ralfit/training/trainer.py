"""The one training loop. It repeats exactly from a seed, and resumes from a checkpoint to the same weights."""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import get_scheduler
from transformers.modeling_layers import GradientCheckpointingLayer

from ralfit.config import Config
from ralfit.edits.lora import dropping_out
from ralfit.engine.core import Engine
from ralfit.engine.graphs import WIDTHS, Graphs
from ralfit.engine.packing import Tokens, shared_length
from ralfit.errors import RalfitError
from ralfit.progress import as_detail, caution, notice, progress
from ralfit.training.checkpoints import restore, store
from ralfit.training.history import History
from ralfit.training.loss_scaling import scaled_backward
from ralfit.training.loss_terms import LossTerm, total_loss
from ralfit.training.selection import Selector
from ralfit.training.trackers import tracking


@dataclass
class Trainable:
    """What is trained. A method with a penalty or a pruning rule overrides the hooks."""

    parameters: list[Tensor]
    state: dict[str, Tensor] = field(default_factory=dict)  # the hooks' own; checkpoints keep it

    def penalty(self) -> Tensor | None:
        return None

    def after_step(self, step: int, total: int) -> None:
        """The optimiser has taken step number `step`, counted from 0, and the gradients still exist."""

    def may_stop(self, step: int, total: int) -> bool:
        """Whether the weights after this many steps are fit to be kept."""
        return True


def trainable(model: Any) -> list[Tensor]:
    return [parameter for parameter in model.parameters() if parameter.requires_grad]


def train(
    engine: Engine,
    trained: Trainable,
    terms: Sequence[Sequence[LossTerm]],
    config: Config,
    anchors: Sequence[LossTerm] = (),
    selector: Selector | None = None,
    checkpoint: Path | None = None,
    logs: Path = Path("runs"),
) -> History:
    """Train in place on each question's terms, and leave the parameters at the epoch that was chosen."""
    options = config.train
    per_epoch = math.ceil(len(terms) / options.batch_size)
    total = per_epoch * options.epochs
    peak = options.peak_rate(engine.width)
    optimizer = torch.optim.AdamW(trained.parameters, peak, weight_decay=options.weight_decay, fused=True)
    rising = min(math.ceil(options.warmup * total), total - 1)  # the first of these steps has a rate of zero
    (rate,) = get_scheduler(options.schedule, optimizer, rising, total).lr_lambdas
    engine.within_memory(_reserve_state, optimizer)
    initial = _copy(trained.parameters)
    history, kept = restore(checkpoint, optimizer, trained.state)
    saved_at = time.monotonic()
    say_recomputed = cache(partial(notice, "Memory is short, so activations are recomputed in the backward pass."))
    with tracking(config, logs) as log, ExitStack() as until_done:
        if config.runtime.cuda_graphs and engine.limits.graphs:
            engine.graphs = Graphs(engine.head, trained.parameters)
            until_done.callback(setattr, engine, "graphs", None)

        def backward(batch: list[LossTerm], questions: int, seed: int, scale: float) -> float:
            optimizer.zero_grad()
            torch.manual_seed(seed)
            groups = _within_budget(batch, engine.limits.budget)
            value = 0.0
            for size, group in groups:
                with ExitStack() as during:
                    if engine.limits.memory_is_short and size > engine.limits.budget:
                        say_recomputed()
                        during.enter_context(recomputing_activations(engine))
                    if engine.graphs and len(groups) == 1 and size <= WIDTHS[-1] and not engine.limits.memory_is_short:
                        during.enter_context(engine.graphs.step(engine.limits))
                    if options.lora_dropout:
                        during.enter_context(dropping_out(engine.model))
                    loss = total_loss(engine, group) / questions
                    if loss.requires_grad:
                        (scale * loss).backward()
                value += loss.item()
            if (penalty := trained.penalty()) is not None:
                (scale * penalty).backward()
                value += penalty.item()
            return value

        for step in range(len(history.losses), total):
            epoch, number = divmod(step, per_epoch)
            order = np.random.default_rng([config.seed, epoch]).permutation(len(terms)).tolist()
            chosen = order[number * options.batch_size :][: options.batch_size]
            batch = [term for index in chosen for term in terms[index]]
            batch += _next_anchors(anchors, step, options.anchors_per_step, config.seed)
            attempt = partial(engine.within_memory, backward, batch, len(chosen), config.seed + step)
            loss = scaled_backward(attempt, trained.parameters, engine.model.dtype)
            norm = torch.nn.utils.clip_grad_norm_(trained.parameters, options.max_grad_norm)
            if not (math.isfinite(loss) and norm.isfinite()):
                raise RalfitError(f"the loss is not finite at step {step + 1}; lower train.learning_rate")
            optimizer.param_groups[0]["lr"] = peak * rate(step)
            optimizer.step()
            trained.after_step(step, total)
            history.losses.append(loss)
            log({"loss": loss}, step)
            moved = step > 0 or not rising
            if selector and moved and number == per_epoch - 1 and trained.may_stop(step + 1, total):
                with as_detail():
                    history.epochs.append({"epoch": epoch + 1, "step": step + 1} | selector.measure())
                if selector.best(history.epochs) is history.epochs[-1]:
                    history.chosen_epoch, kept = epoch + 1, _copy(trained.parameters)
            if checkpoint and time.monotonic() - saved_at >= config.runtime.checkpoint_seconds:
                store(checkpoint, optimizer, trained.state, history, kept)
                saved_at = time.monotonic()
            progress(step + 1, total)
    for parameter, value in zip(trained.parameters, kept, strict=False):
        parameter.data.copy_(value)
    optimizer.zero_grad()
    if selector and selector.excess(selector.best(history.epochs)) > 0:
        caution("No epoch stayed within train.max_refusal_rise and train.max_drift; the closest one was kept.")
    if all(map(torch.equal, initial, _copy(trained.parameters))):
        raise RalfitError("training did not move any weight")
    return history


@contextmanager
def recomputing_activations(engine: Engine) -> Iterator[None]:
    """Activation checkpointing. Only the layers themselves are put in training mode, so dropout stays off.

    Write no answers inside the block: without its cache, the model would see only their last token.
    """
    name = "activation" if hasattr(engine.model, "activation_checkpointing_enable") else "gradient"  # its older name
    getattr(engine.model, f"{name}_checkpointing_enable")({"use_reentrant": False})
    engine.model.disable_input_require_grads()  # or the backward pass would go below the lowest adapter
    layers = [module for module in engine.model.modules() if isinstance(module, GradientCheckpointingLayer)]
    engine.limits.stems = False  # a checkpointed layer drops the key-value cache
    try:
        for layer in layers:
            layer.training = True
        yield
    finally:
        engine.limits.stems = True
        getattr(engine.model, f"{name}_checkpointing_disable")()
        for layer in layers:
            layer.training = False


def _reserve_state(optimizer: torch.optim.AdamW) -> None:
    """Its first step would allocate this, and could not be repeated if memory ran out half way."""
    for parameter in optimizer.param_groups[0]["params"]:
        moments = {name: torch.zeros_like(parameter) for name in ("exp_avg", "exp_avg_sq")}
        optimizer.state[parameter] = {"step": torch.zeros((), device=parameter.device)} | moments


def _copy(parameters: list[Tensor]) -> list[Tensor]:
    return [parameter.detach().to("cpu", copy=True) for parameter in parameters]


def _next_anchors(anchors: Sequence[LossTerm], step: int, count: int, seed: int) -> list[LossTerm]:
    order = np.random.default_rng(seed).permutation(len(anchors)).tolist()
    return [anchors[order[at % len(anchors)]] for at in range(step * count, (step + 1) * count) if anchors]


def _within_budget(batch: list[LossTerm], budget: int) -> list[tuple[int, list[LossTerm]]]:
    """Groups of terms whose activations are held at once, with their sizes in tokens."""
    groups: list[tuple[int, list[LossTerm]]] = []
    previous: Tokens = ()
    for term in sorted(batch, key=lambda term: term.trees[0].prefix):
        size = 0
        for tree in term.trees:
            size += len(tree.prefix) - shared_length(previous, tree.prefix) + sum(len(b) - 1 for b in tree.branches)
            previous = tree.prefix
        if groups and groups[-1][0] + size <= budget:
            groups[-1] = (groups[-1][0] + size, [*groups[-1][1], term])
        else:
            groups.append((size, [term]))
    return groups
