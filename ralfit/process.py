"""Everything that ralfit does to the whole process, and every use of another library's private parts.

pyproject.toml caps the releases of those libraries, and tests/test_process.py tries each function.
"""

import ctypes
import gc
import logging
import os
import platform
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cache, lru_cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal, NoReturn

from ralfit.errors import InputError

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from malloc.h
TRIM_BYTES, MMAP_BYTES = 2**30, 32 * 2**20
TRIM_SECONDS = 45  # memory that is still in use is faulted in again after a trim, which takes up to a second


def operator_allows(what: Literal["PICKLE", "REMOTE_CODE"]) -> bool:
    """Only the environment can allow these, never a run's parameters."""
    return os.environ.get(f"RALFIT_ALLOW_{what}") == "1"


def turn_off_telemetry() -> None:
    """These libraries read their switches when they are imported."""
    os.environ.update(
        DO_NOT_TRACK="1",
        HF_HUB_DISABLE_TELEMETRY="1",
        HF_UPDATE_DOWNLOAD_COUNTS="0",
        PREFECT_SERVER_ANALYTICS_ENABLED="false",
        PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY="false",
        RAY_USAGE_STATS_ENABLED="0",
    )
    if not operator_allows("REMOTE_CODE"):
        os.environ["USE_HUB_KERNELS"] = "NO"  # transformers would otherwise fetch code from the Hub and run it


def cap_hub_timeout() -> None:
    """Some mirrors set it to decades, and the Hub's client then fails: it cannot wait for more than 24 days."""
    if (seconds := os.environ.get("HF_HUB_ETAG_TIMEOUT", "")).isdecimal():
        os.environ["HF_HUB_ETAG_TIMEOUT"] = str(min(int(seconds), 24 * 3600))


def configure_prefect(home: Path) -> None:
    """Prefect reads its settings when it is imported, so call this first."""
    Path(os.environ.setdefault("PREFECT_HOME", str(home))).mkdir(parents=True, exist_ok=True)
    os.environ.setdefault("PREFECT_LOGGING_LEVEL", "WARNING")
    os.environ.setdefault("PREFECT_LOGGING_TO_API_BATCH_INTERVAL", "1")
    os.environ.setdefault("PREFECT_CLIENT_MAX_RETRIES", "2")
    # Tracebacks belong in the UI and in the run's errors.log; the terminal gets one line.
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    os.environ.setdefault("PREFECT_INTERNAL_LOGGING_LEVEL", "CRITICAL")
    bypass = os.environ.get("no_proxy") or os.environ.get("NO_PROXY", "")
    if bypass != "*" and "127.0.0.1" not in bypass:  # a proxy cannot reach this machine's loopback
        os.environ["no_proxy"] = f"{bypass},127.0.0.1".lstrip(",")


def act_as_command(console: logging.Handler) -> None:
    log = logging.getLogger("ralfit")
    log.handlers, log.propagate = [console], False
    log.setLevel(logging.INFO)
    logging.raiseExceptions = False  # or Prefect complains of every batch of lines that a dead server misses
    collect_cycles_seldom()
    for number in (signal.SIGINT, signal.SIGTERM):  # a shell starts background jobs with SIGINT ignored
        signal.signal(number, signal.default_int_handler)


def keep_freed_memory() -> None:
    """glibc hands each pass's tensors back to the system, and faulting them in again takes a tenth of the next."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(M_TRIM_THRESHOLD, TRIM_BYTES)
        ctypes.CDLL(None).mallopt(M_MMAP_THRESHOLD, MMAP_BYTES)


def return_stale_memory() -> None:
    """Each new shape's kernels stay on the heap, and leave holes there that only glibc's trim gives back."""
    _trim_once(time.monotonic() // TRIM_SECONDS)


@lru_cache(maxsize=1)
def _trim_once(period: float) -> None:
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def collect_cycles_seldom() -> None:
    """The imports make a million objects that live on, and each full search for cycles walks them all."""
    gc.set_threshold(20_000)


@contextmanager
def without_cycle_collection() -> Iterator[None]:
    """For making millions of objects and no cycles, where looking for cycles would take a third of the time."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def computes_bfloat16(device: str) -> bool:
    """Whether this kind of device has bfloat16 instructions."""
    import torch

    if device == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device == "cpu" and torch.cpu._is_avx512_bf16_supported()


def reordered(weight: Any) -> Any:
    """A copy of the matrix in the order that oneDNN reads, for `reordered_linear`."""
    return sys.modules["torch"].ops.mkldnn._reorder_linear_weight(weight.detach().contiguous(), 256)  # usual rows


def reordered_linear(inputs: Any, weight: Any, bias: Any, plus: Any) -> Any:
    linear = sys.modules["torch"].ops.mkldnn._linear_pointwise
    if plus is None:
        return linear.default(inputs, weight, bias, "none", [], "")
    return linear.binary(inputs, plus, weight, bias, "add")


def rms_norm(rows: Any, weight: Any, epsilon: float) -> Any:
    """On a GPU, in one kernel. Also returns what `rms_norm_gradient` needs of the rows."""
    return sys.modules["torch"].ops.aten._fused_rms_norm.default(rows, weight.shape, weight, epsilon)


def rms_norm_gradient(gradient: Any, rows: Any, scales: Any, weight: Any) -> Any:
    backward = sys.modules["torch"].ops.aten._fused_rms_norm_backward.default
    return backward(gradient, rows, weight.shape, scales, weight, (True, False))[0]


def has_hooks(module: Any) -> bool:
    return bool(module._forward_hooks or module._forward_pre_hooks or module._backward_hooks)


def attention_of(config: Any) -> Any:
    """The function that the model's layers call now. None for `eager`, which each architecture has for itself."""
    return sys.modules["transformers.modeling_utils"].ALL_ATTENTION_FUNCTIONS.get(config._attn_implementation)


def avoid_cudnn_attention() -> None:
    """PyTorch prefers it on recent GPUs, but it builds a plan for each new shape, and packed passes have many."""
    import torch

    torch.backends.cuda.enable_cudnn_sdp(False)


def has_fused_attention(model: Any) -> bool:
    return model._supports_sdpa


def takes_custom_attention(model: Any) -> bool:
    """Whether its attention is the ordinary one, and is called through transformers' registry."""
    return model.config.get_text_config()._attn_implementation != "eager" and model._supports_attention_backend


def attending_with(model: Any, name: str) -> AbstractContextManager[None]:
    """For one pass. `set_attn_implementation` would walk the whole model, and change a vision tower too."""
    return _replaced(model.config.get_text_config(), "_attn_implementation_internal", name)


@cache
def import_bitsandbytes_offline() -> None:
    """PEFT imports bitsandbytes where it is installed, and that import would fetch and run a kernel from the Hub."""
    if operator_allows("REMOTE_CODE") or not find_spec("bitsandbytes"):
        return
    logging.getLogger("bitsandbytes.backends.cpu.ops").setLevel(logging.ERROR)
    with _refusing("kernels", "get_kernel", ImportError()):
        import_module("bitsandbytes")


def dpo_trainer_on_tokens(model: Any, args: Any, **options: Any) -> Any:
    """TRL's DPOTrainer, for rows that are already tokenised and for a model that is already placed."""
    from trl import DPOTrainer

    args._n_gpu = min(args.n_gpu, 1)  # with more, it is wrapped in DataParallel
    with _replaced(DPOTrainer, "_prepare_dataset", lambda _, dataset, *__, **___: dataset):
        return DPOTrainer(model, args=args, **options)


def detach_absl_from_stderr() -> None:
    """rouge_score's logger keeps whatever sys.stderr was on import, and closes it when logging is next configured."""
    from absl import logging as absl_logging

    absl_logging.get_absl_handler().python_handler.stream = sys.__stderr__


def build_harness_task(manager: Any, name: str, overrides: dict[str, Any]) -> Any:
    """lm_eval's public TaskManager cannot change the options of a task that it knows."""
    from lm_eval.tasks._factory import TaskFactory

    return TaskFactory().build(manager.task_index[name], overrides=overrides, registry=manager.task_index)


@contextmanager
def contained_harness() -> Iterator[None]:
    """lm_eval without its progress bars and advice, and without metrics that are code from the Hub."""
    import datasets
    from lm_eval import utils
    from lm_eval.api import task

    with ExitStack() as stack:
        log = logging.getLogger("lm_eval")
        stack.callback(log.setLevel, log.level)
        log.setLevel(logging.ERROR)
        if not datasets.are_progress_bars_disabled():
            datasets.disable_progress_bars()
            stack.callback(datasets.enable_progress_bars)
        stack.enter_context(_replaced(task, "tqdm", lambda items, **_: items))
        # It compiles a template again for every field of every shot.
        stack.enter_context(_replaced(utils.env, "from_string", cache(utils.env.from_string)))
        if not operator_allows("REMOTE_CODE"):
            refusal = InputError("this task's metric is code from the Hub; set RALFIT_ALLOW_REMOTE_CODE=1 to run it")
            stack.enter_context(_refusing("evaluate", "load", refusal))
        yield


@contextmanager
def _replaced(owner: object, name: str, value: object) -> Iterator[None]:
    original = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, original)


def _refusing(library: str, function: str, error: Exception) -> Any:
    def refuse(*_: object, **__: object) -> NoReturn:
        raise error

    return _replaced(import_module(library), function, refuse) if find_spec(library) else ExitStack()
