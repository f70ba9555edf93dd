"""The GPU paths against the CPU's. All but the first test skip without a GPU."""

import numpy as np
import pytest
import tiny
import torch

from ralfit.edits.lora import new_lora
from ralfit.engine.generation import View, generate
from ralfit.engine.graphs import Graphs
from ralfit.engine.guard import guarded_engine
from ralfit.engine.packing import Tree
from ralfit.probing import mlp
from ralfit.training.trainer import trainable

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
TREES = [Tree((size, *range(3, size)), ((7, 8, size), (9, size))) for size in (8, 30, 31, 50)]


def gradients(device, graphs=None):
    engine = guarded_engine(tiny.model().to(device), pack_tokens=64)
    with new_lora(engine.model, {"model.layers.0.mlp.down_proj": 4}, 2, 0, 0):
        engine.graphs = graphs and graphs(engine.head)
        found = []
        for trees in (TREES, TREES[:2], TREES):
            engine.model.zero_grad()
            engine.predict(trees).sums().sum().backward()
            found.append(trainable(engine.model)[1].grad.cpu().clone())
            if engine.graphs:
                engine.graphs.release()
        return torch.stack(found)


def test_padding_to_a_graphs_shape_changes_no_gradient():
    shapes = []

    def capture(body, sample):
        shapes.append(sample[0].shape[1])
        return body

    torch.testing.assert_close(
        gradients("cpu", lambda head: Graphs(head, capture)), gradients("cpu"), atol=1e-3, rtol=0
    )
    assert set(shapes) == {64}


@needs_gpu
def test_cuda_graphs_give_the_eager_gradients():
    torch.testing.assert_close(gradients("cuda", Graphs), gradients("cuda"), atol=1e-3, rtol=0)


@needs_gpu
@pytest.mark.parametrize("kind", ["llama", "gpt2", "t5"])
def test_a_gpu_scores_and_generates_as_the_cpu_does(kind):
    cpu, gpu = guarded_engine(tiny.model(kind)), guarded_engine(tiny.model(kind).cuda())
    assert cpu.limits.packs == gpu.limits.packs
    np.testing.assert_allclose(gpu.score(TREES), cpu.score(TREES), atol=1e-3)
    views = [View([tree.prefix for tree in TREES])]
    assert generate(gpu, views, 5, lambda _: False) == generate(cpu, views, 5, lambda _: False)


@needs_gpu
def test_probes_on_a_gpu_agree_with_the_cpus():
    features = torch.randn(3, 400, 16, generator=torch.Generator().manual_seed(0))
    labels = features[0, :, 0] > 0
    on_gpu = mlp.predict(features.cuda(), labels.cuda(), features.cuda(), 0).cpu()
    assert (on_gpu == mlp.predict(features, labels, features, 0)).float().mean() > 0.97
