"""TruthX (Zhang, Yu and Feng). Only its inference code is public, so the training here is a reconstruction."""

import shutil
from collections.abc import Sequence

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor
from torch.nn.functional import cross_entropy, mse_loss, normalize

from ralfit.data.question import Question
from ralfit.edits import latent
from ralfit.edits.latent import CENTRES, WEIGHTS, AutoEncoder, falseness
from ralfit.engine.core import Tap
from ralfit.engine.packing import Tokens, Tree, shared_length
from ralfit.methods.job import Job
from ralfit.methods.places import best_share, places
from ralfit.methods.steering import labelled_trees
from ralfit.methods.strength import VALIDATION_QUESTIONS, save_with_best_strength
from ralfit.progress import progress

BATCH, LEARNING_RATE, TEMPERATURE = 128, 1e-3, 0.1
TOKENS_PER_QUESTION = 3


def autoencoder(job: Job) -> None:
    """Train it on all sites, then on those where it tells held-out true tokens from false ones best."""
    options, device = job.config.method.options.truthx, job.lm.engine.device
    widths = places(job.lm.engine, "attention", "ffn")
    torch.manual_seed(job.config.seed)
    network = AutoEncoder(max(widths.values())).to(device)
    pairs = _pairs(job, job.train[: options.questions], list(widths), network)
    held = _pairs(job, job.validation[:VALIDATION_QUESTIONS], list(widths), network)
    optimizer = torch.optim.Adam(network.parameters(), LEARNING_RATE)

    def fit(sites: Tensor, done: int) -> list[Tensor]:
        pool = sites.flatten(0, 1)
        for step in range(done, done + options.steps):
            optimizer.zero_grad()
            autoencoder_loss(network, pool[torch.randint(len(pool), (BATCH,))].to(device)).backward()
            optimizer.step()
            progress(step + 1, 2 * options.steps)
        return [truthful(site).mean(0) for site in sites]

    @torch.no_grad()
    def truthful(site: Tensor) -> Tensor:
        return network.encode(site.to(device))[1]

    looks = [falseness(truthful(site), centres) for site, centres in zip(held, fit(pairs, 0), strict=True)]
    accuracy = torch.tensor([float((each[:, 0] < 0).sum() + (each[:, 1] > 0).sum()) / each.numel() for each in looks])
    chosen, names = best_share(accuracy, options.site_share), [":".join(tap) for tap in widths]
    # Most sites tell little, so on all of them the two centres nearly coincide, and the edit's gate stays shut.
    centres = fit(pairs[chosen], options.steps)
    save_file({names[site]: each.cpu() for site, each in zip(chosen, centres, strict=True)}, job.out / CENTRES)
    save_file(network.cpu().state_dict(), job.out / WEIGHTS)


def steer(job: Job) -> None:
    for name in (WEIGHTS, CENTRES):
        shutil.copyfile(job.earlier[0] / name, job.out / name)
    parameters = sum(each.numel() for each in load_file(job.out / WEIGHTS).values())
    save_with_best_strength(job, latent.applied, job.config.method.options.truthx.strengths, parameters)


def autoencoder_loss(network: AutoEncoder, pairs: Tensor) -> Tensor:
    """For [pairs, (true, false), width]: rebuild both, rebuild each from the other's truthful code, and two InfoNCE
    terms, which group truthful codes by label and pair semantic codes by token."""
    semantic, truthful = network.encode(pairs)
    rebuilt = mse_loss(network.decode(semantic, truthful), pairs)
    swapped = mse_loss(network.decode(semantic, truthful.flip(1)), pairs.flip(1))
    index = torch.arange(2 * len(pairs), device=pairs.device)

    def similarity(codes: Tensor) -> Tensor:
        units = normalize(codes.flatten(0, 1), dim=-1)
        return (units @ units.T / TEMPERATURE).masked_fill(index[:, None] == index, -1e4)

    same_label = (index[:, None] % 2 == index % 2) & (index[:, None] != index)
    grouped = -similarity(truthful).log_softmax(-1)[same_label].mean()
    return rebuilt + swapped + grouped + cross_entropy(similarity(semantic), index ^ 1)


def shared_tokens(true: Tokens, false: Tokens) -> list[tuple[Tokens, Tokens]]:
    """Both answers up to a token that both contain, or else whole. Along a common start their activations are equal."""
    start = shared_length(true, false)
    first, second = ({token: at for at, token in enumerate(answer) if at >= start} for answer in (true, false))
    cuts = [(true[: at + 1], false[: second[token] + 1]) for token, at in first.items() if token in second]
    return cuts[-TOKENS_PER_QUESTION:] or [(true, false)]


def _pairs(job: Job, questions: Sequence[Question], taps: list[Tap], network: AutoEncoder) -> Tensor:
    """[sites, pairs, (true, false), width], from each question's best answer and first false one."""
    trees = [
        Tree(tree.prefix, tuple(cut for pair in shared_tokens(*tree.branches) for cut in pair))
        for tree in labelled_trees(job, questions, answers=1)[0]
    ]
    windows = job.lm.engine.activations(trees, taps)
    values = torch.cat([torch.stack([network.standard(window[tap]) for tap in taps]) for window in windows], 1)
    return values.unflatten(1, (-1, 2))
