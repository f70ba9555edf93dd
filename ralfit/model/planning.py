"""What training a model would take on this machine, from its configuration alone."""

from ralfit.config import ModelConfig, RuntimeConfig
from ralfit.engine.fused import can_fuse, reordered_bytes
from ralfit.engine.guard import model_limits
from ralfit.model import memory
from ralfit.model.loading import load_encoder, pick_device, pick_dtype, skeleton
from ralfit.model.source import check_weights


def planned_peak(config: ModelConfig, runtime: RuntimeConfig, longest: int) -> int:
    """Bytes at the fullest training step, where no question has more than `longest` tokens with its answers.

    Raises InputError for a model that does not fit. No weights are downloaded.
    """
    device, shape = pick_device(runtime), skeleton(config)
    dtype = pick_dtype(config, device)
    several = memory.placement(shape, config, dtype, device) != device
    free = memory.free_bytes(device)
    quantized = memory.is_quantized(shape, config)
    weights = memory.weight_bytes(shape, dtype.itemsize, quantized)
    fused = not (several or quantized) and can_fuse(shape, dtype, device)
    weights += reordered_bytes(shape, dtype, free[0] - weights) if fused and device == "cpu" else 0
    token, limits = memory.token_bytes(shape, dtype.itemsize, fused), model_limits(shape, device, runtime.pack_tokens)
    if runtime.pack_tokens is None:
        memory.fit_limits(limits, token, (sum(free) if several else free[0]) - weights)
    if budget := limits.training_budget:
        held = max(budget * token.trained, max(budget, longest) * token.recomputed)
    else:
        held = max(limits.budget, longest) * token.trained
    return int(weights + memory.WORKING_BYTES + held)


def check_loadable(config: ModelConfig, runtime: RuntimeConfig) -> None:
    """For a model that loads later, when the device is its own. Raises InputError for what would stop it then."""
    device = pick_device(runtime)
    memory.placement(skeleton(config), config, pick_dtype(config, device), device, memory.total_bytes(device))
    load_encoder(config)
    check_weights(config)
