"""The stages of the diffusion study."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from ralfit.data.mcq.items import McqItem
from ralfit.data.parquet import write_rows
from ralfit.data.question import Question
from ralfit.model.provenance import record
from ralfit.progress import as_detail, progress
from ralfit.runtime.stage import Call, stage
from ralfit.storage.artifacts import Ref
from ralfit.tasks.allocate import RANKS
from ralfit.tasks.dataset import items_in, questions_in
from ralfit.tasks.study import set_file
from ralfit.tasks.train import CHECKPOINT
from ralfit.thesis.diffusion.conditions import build_conditions

if TYPE_CHECKING:
    from torch import Tensor

CONDITIONS, TRAINED_ON, DISTANCES, SCORES = "conditions.json", "questions.parquet", "distances.json", "scores.json"
CHECKPOINTS, EMBEDDINGS, NETWORK = "checkpoints.safetensors", "embeddings.safetensors", "network.safetensors"


@stage("dataset", 1, "seed", "diffusion.size", "diffusion.tested")
def conditions(call: Call, questions: Ref) -> None:
    """Each condition's description and rows, and all the questions that any is trained on."""
    built = build_conditions(given := questions_in(questions), call.config.seed, call.config.diffusion)
    for each in built:
        write_rows(call.out / set_file(each.name, "train"), McqItem, each.train)
        write_rows(call.out / set_file(each.name, "test"), McqItem, each.test)
    trained = {item.question for each in built for item in each.train}
    write_rows(call.out / TRAINED_ON, Question, [question for question in given if question.id in trained])
    call.write_json(CONDITIONS, {x.name: {"description": x.description, "held_out": x.held_out} for x in built})


@stage("train", 1, "seed", "train", "diffusion.checkpoints", needs_device=True)
def collect(call: Call, model: Ref, items: Ref, ranks: Ref) -> None:
    """One condition's adapter, and its last checkpoints."""
    from safetensors.torch import save_file

    from ralfit.methods.job import Job
    from ralfit.thesis.diffusion.adapters import collect

    job = Job(call.load(model), call.config, (), (), call.out, ranks.json(RANKS))
    job.checkpoint = call.space.scratch / CHECKPOINT
    save_file({"weights": collect(job, items_in(items))}, call.out / CHECKPOINTS)


@stage("extract", 1, needs_device=True)
def embed(call: Call, model: Ref, described: Mapping[str, tuple[str, Ref]]) -> None:
    """From each condition's description and training rows."""
    from safetensors.torch import save_file

    from ralfit.thesis.diffusion.embedding import embed

    lm = call.load(model)
    with as_detail():
        embeddings = {name: embed(lm, words, items_in(items)) for name, (words, items) in described.items()}
    save_file(embeddings, call.out / EMBEDDINGS)


@stage("train", 1, "seed", "diffusion.latent", "diffusion.autoencoder_steps")
def autoencoder(call: Call, seen: Mapping[str, Ref]) -> None:
    from safetensors.torch import save_file

    from ralfit.thesis.diffusion.adapters import matrix_shapes
    from ralfit.thesis.diffusion.autoencoder import train_autoencoder

    options, rows = call.config.diffusion, _checkpoints(seen).flatten(0, 1)
    matrices = [shape.numel() for shape in matrix_shapes(seen[min(seen)].path / "adapter").values()]
    network = train_autoencoder(rows, matrices, options.latent, options.autoencoder_steps, call.config.seed)
    save_file(network.state_dict(), call.out / NETWORK)


@stage("train", 1, "seed", "diffusion.denoiser_steps")
def denoiser(call: Call, seen: Mapping[str, Ref], autoencoder: Ref, embeddings: Ref) -> None:
    import torch
    from safetensors.torch import save_file

    from ralfit.thesis.diffusion.autoencoder import Autoencoder
    from ralfit.thesis.diffusion.denoiser import train_denoiser

    codes = torch.stack(list(map(Autoencoder.load(autoencoder.path / NETWORK).encode, _checkpoints(seen))))
    steps = call.config.diffusion.denoiser_steps
    network = train_denoiser(codes, _embeddings(embeddings, seen), steps, call.config.seed)
    save_file(network.state_dict(), call.out / NETWORK)


@stage("train", 1, "seed")
def generate(
    call: Call,
    trained: Mapping[str, Ref],
    seen: list[str],
    autoencoder: Ref,
    denoiser: Ref,
    embeddings: Ref,
    questions: Ref,
) -> None:
    """A PEFT adapter in `<row>/<condition>` for every row but the base model's, and its distance."""
    import torch

    from ralfit.thesis.diffusion.adapters import write_adapter
    from ralfit.thesis.diffusion.autoencoder import Autoencoder
    from ralfit.thesis.diffusion.denoiser import Denoiser
    from ralfit.thesis.diffusion.generation import distances, generate

    checkpoints, is_seen = _checkpoints(trained), torch.tensor([name in seen for name in trained])
    networks = Autoencoder.load(autoencoder.path / NETWORK), Denoiser.load(denoiser.path / NETWORK)
    rows = generate(*networks, checkpoints[:, -1], _embeddings(embeddings, trained).mean(1), is_seen, call.config.seed)
    template, asked = trained[seen[0]].path / "adapter", questions_in(questions)
    found = {}
    for row, weights in rows.items():
        for name, vector in zip(trained, weights, strict=True):
            write_adapter(vector, template, call.out / row / name)
            record(call.out / row / name, asked, call.config.model)
        found[row] = dict(zip(trained, distances(weights, checkpoints[is_seen]).tolist(), strict=True))
    call.write_json(DISTANCES, found)


@stage("evaluate", 1, needs_device=True)
def evaluate(call: Call, model: Ref, adapters: Ref | None, row: str, tests: Mapping[str, Ref]) -> None:
    """The label scores of one row, under each condition."""
    from ralfit.edits.policy import applied
    from ralfit.evaluation.measures.orders import label_scores

    for done, (name, items) in enumerate(tests.items(), 1):
        with applied(call.load(model), adapters.path / row / name if adapters else None) as lm, as_detail():
            label_scores(lm, items_in(items)).to_parquet(call.out / f"{name}.parquet")
        progress(done, len(tests))


@stage("report", 1)
def report(call: Call, title: str, seeds: Mapping[int, tuple[Ref, Ref, Mapping[str, Ref]]], notices: list[str]) -> None:
    """Each seed has its conditions, its generated adapters, and each row's label scores."""
    import pandas as pd

    from ralfit.thesis.diffusion.report import label_measures, write_report

    lines = [
        {"seed": seed, "row": row, "condition": name, "side": "held_out" if facts["held_out"] else "seen"}
        | {"distance": generated.json(DISTANCES).get(row, {}).get(name)}
        | label_measures(pd.read_parquet(scores.path / f"{name}.parquet"))
        for seed, (listed, generated, rows) in seeds.items()
        for row, scores in rows.items()
        for name, facts in listed.json(CONDITIONS).items()
    ]
    call.write_json(SCORES, lines)
    write_report(title, pd.DataFrame(lines), notices, call.out)


def _checkpoints(adapters: Mapping[str, Ref]) -> "Tensor":
    """[conditions, checkpoints, weights]"""
    import torch
    from safetensors.torch import load_file

    return torch.stack([load_file(ref.path / CHECKPOINTS)["weights"] for ref in adapters.values()])


def _embeddings(stored: Ref, names: Mapping[str, object]) -> "Tensor":
    """[conditions, examples, width]"""
    import torch
    from safetensors.torch import load_file

    embeddings = load_file(stored.path / EMBEDDINGS)
    return torch.stack([embeddings[name] for name in names])
