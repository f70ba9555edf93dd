"""The GPU paths against the CPU's. All but the first test skip without a GPU."""

from contextlib import nullcontext

import numpy as np
import pytest
import tiny
import torch

from ralfit.edits.lora import new_lora
from ralfit.engine import fused
from ralfit.engine.generation import View, generate
from ralfit.engine.graphs import Graphs
from ralfit.engine.guard import guarded_engine
from ralfit.engine.packing import Tree
from ralfit.probing import mlp
from ralfit.training.trainer import trainable

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
TREES = [Tree((size, *range(3, size)), ((7, 8, size), (9, size))) for size in (8, 30, 31, 70)]


def gradients(device, graphs=None, kind="llama", dtype=torch.float32, fuse=True):
    model = tiny.model(kind, sliding_window=None).to(device, dtype)
    if fuse:
        fused.fuse_layers(model, reordered=False)
    engine, found = guarded_engine(model, pack_tokens=1024), []
    with new_lora(model, {name: 3 for name in engine.modules if name.endswith("_proj")}, 2, 0, 0):
        for number, factor in enumerate(trainable(model)):
            factor.data.copy_(torch.randn(factor.shape, generator=torch.Generator().manual_seed(number)) / 20)
        engine.graphs = graphs and graphs(engine.head, trainable(model))
        for trees in (TREES, TREES[:2], TREES, TREES[1:3]):
            model.zero_grad()
            with engine.graphs.step(engine.limits) if graphs else nullcontext():
                engine.predict(trees).sums().sum().backward()
            found.append(torch.cat([each.grad.flatten() for each in trainable(model)]).cpu())
    return torch.stack(found)


def test_padding_to_a_graphs_shape_changes_no_gradient():
    widths = []

    class Padded(Graphs):
        def replay(self, *inputs):
            widths.append(inputs[0].shape[1])
            return self.body(*inputs)

    torch.testing.assert_close(gradients("cpu", Padded), gradients("cpu"), atol=1e-3, rtol=1e-3)
    assert widths == [192, 128, 192, 128]


@needs_gpu
@pytest.mark.parametrize("graphs", [None, Graphs])
@pytest.mark.parametrize(("dtype", "error"), [(torch.float32, 1e-3), (torch.bfloat16, 0.15)])
@pytest.mark.parametrize("kind", fused.FAMILIES)
def test_fused_layers_and_their_graphs_give_the_gradients_of_the_stock_layers_on_a_cpu(kind, dtype, error, graphs):
    stock = gradients("cpu", kind=kind, fuse=False)
    assert ((gradients("cuda", graphs, kind, dtype) - stock).norm(dim=1) < error * stock.norm(dim=1)).all()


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
