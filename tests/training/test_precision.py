import pytest
import tiny
import torch

from ralfit.edits.lora import attached, lora_config, new_lora

LAYER = "model.layers.0.mlp.down_proj"


@pytest.mark.parametrize("rank", [1, 7, 16, 19])
def test_a_lora_in_bfloat16_gives_pefts_outputs_and_gradients(rank):
    model = tiny.model().bfloat16()
    results = []
    for adapter in (new_lora(model, {LAYER: rank}, 2, 0, 0), attached(model, lora_config(model, {LAYER: rank}), 0)):
        with adapter:
            layer = model.get_submodule(LAYER)
            factors = layer.lora_A["default"].weight, layer.lora_B["default"].weight
            torch.nn.init.normal_(factors[1])
            inputs = torch.randn(2, 5, layer.in_features).bfloat16().requires_grad_()
            output = layer(inputs)
            results.append([output, *torch.autograd.grad(output.float().square().sum(), (inputs, *factors))])
    for ours, stock in zip(*results, strict=True):
        assert ours.dtype == stock.dtype
        assert 0 < (ours - stock).norm() < 0.02 * stock.norm()
