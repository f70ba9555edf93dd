"""Devices that this machine lacks. Tensors stay on the CPU with a label, and must obey a real device's rules.

It finds mixed devices, float64, and operators for which PyTorch lists no MPS kernel. It cannot find a faulty kernel.
"""

import weakref
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from unittest.mock import patch

import torch
import torchgen
import yaml
from torch import Tensor
from torch.autograd.graph import _engine_run_backward
from torch.overrides import TorchFunctionMode
from torch.utils import checkpoint
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

CPU, FIRST, SECOND = torch.device("cpu"), torch.device("mps", 0), torch.device("mps", 1)
_INDEXING = {"__getitem__", "__setitem__", "index_put", "index_put_"}
_CROSSING = {"copy_", "_has_compatible_shallow_copy_type", "__set__"}
_labels = weakref.WeakKeyDictionary()


def device_of(tensor):
    return _labels.get(tensor.untyped_storage(), CPU)


def allocated(tensor):
    """Called for each new tensor on a device. A test may replace it, to run out of memory."""


def _label(tensor, device):
    if device != CPU and tensor.untyped_storage() not in _labels:
        allocated(tensor)
    _labels[tensor.untyped_storage()] = device
    assert device == CPU or tensor.dtype != torch.float64, "MPS has no float64"
    return tensor


def _tensors(*values):
    found = []
    for each in values:
        if isinstance(each, Tensor):
            found.append(each)
        elif isinstance(each, list | tuple | dict):
            found += _tensors(*(each.values() if isinstance(each, dict) else each))
    return found


def _indexed(device):
    device = torch.device(device)
    return FIRST if device.type == "mps" and device.index is None else device


@cache
def _without_mps_kernel():
    text = (Path(torchgen.__file__).parent / "packaged/ATen/native/native_functions.yaml").read_text()
    entries = {entry["func"].partition("(")[0]: entry for entry in yaml.load(text, yaml.CSafeLoader)}

    def has_kernel(entry):
        keys = {key for each in entry.get("dispatch", {}) for key in each.split(", ")}
        if delegate := entry.get("structured_delegate"):
            return "MPS" in keys or has_kernel(entries[delegate])
        return not keys or any(key == "MPS" or key.startswith("Composite") for key in keys)

    # Attention picks its kernel by the real device.
    return {name for name, entry in entries.items() if not has_kernel(entry) and "_for_cpu" not in name}


def _copied(tensor, device):
    with _disable_current_modes():
        return _label(tensor.clone(), device)


class _Move(torch.autograd.Function):
    @staticmethod
    def forward(context, tensor, device):
        context.source = device_of(tensor)
        return _copied(tensor, device)

    @staticmethod
    def backward(context, gradient):
        return _copied(gradient, context.source), None


class _Kernels(TorchDispatchMode):
    """Results take their inputs' label, in the backward pass too."""

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        result = operator(*args, **kwargs or {})
        device = next((device for device in map(device_of, _tensors(args)) if device != CPU), CPU)
        if device != CPU and operator is not torch.ops.aten.copy_.default:
            name = operator.__name__.removesuffix(".default")
            assert name not in _without_mps_kernel(), f"MPS has no {name}"
            for each in _tensors(result):
                _label(each, device)
        return result


class _Devices(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = function.__name__, dict(kwargs or {})
        if name == "__get__" and (field := function.__self__.__name__) in ("device", "is_cpu"):
            if args[0].is_meta:
                return function(*args)
            return device_of(args[0]) if field == "device" else device_of(args[0]) == CPU
        if name in ("to", "cpu"):
            copy = kwargs.pop("copy", False)
            device, dtype, *_ = torch._C._nn._parse_to(*args[1:], **kwargs) if name == "to" else (CPU, None)
            if name == "to" and args[1:] and isinstance(args[1], Tensor):
                device = device_of(args[1])
            device, tensor = _indexed(device or device_of(args[0])), args[0]
            if device == CPU != device_of(tensor):
                tensor = _Move.apply(tensor, device)
            tensor = tensor.to(dtype or tensor.dtype)
            stays = device == device_of(tensor) and not copy
            return tensor if stays else _Move.apply(tensor, device)
        if name == "backward":  # activations that are recomputed must see the same devices
            with self:
                settings = {"allow_unreachable": True, "accumulate_grad": True}
                return _engine_run_backward(args[:1], (torch.ones_like(args[0]),), False, False, (), **settings)
        if name in ("numpy", "__array__"):
            assert device_of(args[0]) == CPU, "NumPy reads only the CPU's tensors"
        if isinstance(kwargs.get("device"), str | torch.device) and _indexed(kwargs["device"]).type == "mps":
            return _Move.apply(function(*args, **kwargs | {"device": CPU}), _indexed(kwargs["device"]))
        if name not in _CROSSING and not name.startswith(("_foreach", "_fused")):  # PyTorch groups those by real device
            # The CPU's scalars go anywhere, and so do its indices.
            devices = {
                device_of(each)
                for each in _tensors(args, kwargs)
                if device_of(each) != CPU or (each.dim() and (name not in _INDEXING or each is args[0]))
            }
            assert len(devices) <= 1, f"{name} mixes {devices}"
        return function(*args, **kwargs)


@contextmanager
def enabled():
    # Checkpointing compares devices, and reads the real one when it saves a tensor.
    shapes = patch.dict(checkpoint._allowed_determinism_checks_to_fns, default=lambda tensor: {"shape": tensor.shape})
    with shapes, _Kernels(), _Devices():
        yield


def spread(model, last=FIRST):
    """As accelerate places a model: here its last layer is on `last`, and each part fetches its own inputs."""
    for name, tensor in [*model.named_parameters(), *model.named_buffers()]:
        _label(tensor, last if name.startswith(("model.layers.1.", "model.norm.")) else FIRST)

    def fetching(forward, device):
        def moved(*args, **kwargs):
            args, kwargs = torch.utils._pytree.tree_map_only(Tensor, lambda each: each.to(device), (args, kwargs))
            return forward(*args, **kwargs)

        return moved

    for module, device in ((model.model.layers[1], last), (model.lm_head, FIRST)):
        module.forward = fetching(module.forward, device)
    return model
