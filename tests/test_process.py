"""Each function of ralfit/process.py. Those whose effect would outlive a test run in a process of their own."""

import gc
import logging
import os
import platform
import re
import signal
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import pytest
import tiny
import torch

from ralfit import process
from ralfit.errors import InputError


@pytest.fixture
def environment(monkeypatch):
    monkeypatch.setattr(os, "environ", {})
    return os.environ


def printed_by(script):
    return subprocess.check_output([sys.executable, "-c", f"from ralfit import process\n{script}"], text=True).split()


def test_only_a_one_in_the_environment_allows_pickles(environment):
    environment.update(RALFIT_ALLOW_PICKLE="1", RALFIT_ALLOW_REMOTE_CODE="0")
    assert (process.operator_allows("PICKLE"), process.operator_allows("REMOTE_CODE")) == (True, False)


def test_telemetry_is_off_even_where_it_was_on(environment):
    environment.update(DO_NOT_TRACK="0", PREFECT_SERVER_ANALYTICS_ENABLED="true")
    process.turn_off_telemetry()
    names = ("DO_NOT_TRACK", "HF_HUB_DISABLE_TELEMETRY", "PREFECT_SERVER_ANALYTICS_ENABLED", "USE_HUB_KERNELS")
    assert [environment[name] for name in names] == ["1", "1", "false", "NO"]


@pytest.mark.parametrize(("given", "kept"), [("1500000000", "86400"), ("30", "30")])
def test_a_timeout_that_the_hubs_client_cannot_wait_for_is_capped(environment, given, kept):
    environment.update(HF_HUB_ETAG_TIMEOUT=given)
    process.cap_hub_timeout()
    assert environment["HF_HUB_ETAG_TIMEOUT"] == kept


def test_prefect_gets_a_home_and_no_proxy_and_keeps_the_users_settings(environment, tmp_path):
    environment.update(NO_PROXY="intranet", PREFECT_LOGGING_LEVEL="DEBUG")
    for _ in range(2):
        process.configure_prefect(tmp_path / "prefect")
    assert (tmp_path / "prefect").is_dir()
    assert (environment["no_proxy"], environment["PREFECT_LOGGING_LEVEL"]) == ("intranet,127.0.0.1", "DEBUG")


def test_a_command_logs_to_its_console_and_takes_sigterm_as_ctrl_c():
    assert printed_by(f"""
import logging, signal, sys
process.act_as_command(logging.StreamHandler(sys.stdout))
try:
    signal.raise_signal({signal.SIGTERM:d})
except KeyboardInterrupt:
    logging.getLogger("ralfit").info("interrupted")
""") == ["interrupted"]


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="tunes glibc")
def test_freed_memory_is_not_faulted_in_again():
    (faults,) = printed_by("""
import resource
process.keep_freed_memory()
def faults():
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    [bytearray(2**22) for _ in range(20)]
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before
print(min(faults(), faults()))
""")
    assert int(faults) < 20


def test_cycle_collection_comes_back_after_an_error():
    with pytest.raises(ZeroDivisionError), process.without_cycle_collection():
        print(1 / gc.isenabled())
    assert gc.isenabled()


def test_bfloat16_is_used_only_where_it_is_native(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation=True: including_emulation)
    assert (process.computes_bfloat16("cuda"), process.computes_bfloat16("mps")) == (False, False)
    assert not process.computes_bfloat16("cpu") or torch.backends.cpu.get_cpu_capability() != "AVX2"


def test_cudnn_attention_is_turned_off():
    torch.backends.cuda.enable_cudnn_sdp(True)
    process.avoid_cudnn_attention()
    assert not torch.backends.cuda.cudnn_sdp_enabled()


def test_which_models_take_another_attention():
    models = [tiny.model(kind) for kind in ("llama", "bloom")]
    assert list(map(process.has_fused_attention, models)) == [True, False]
    assert list(map(process.takes_custom_attention, models)) == [True, False]


def test_attention_changes_for_one_block():
    model, tokens = tiny.model(), torch.tensor([[3, 4]])
    with process.attending_with(model, "eager"):
        assert len(model(tokens, output_attentions=True).attentions) == 2
    assert process.takes_custom_attention(model)


@pytest.mark.skipif(not (find_spec("bitsandbytes") and find_spec("kernels")), reason="needs the 4bit extra and kernels")
def test_importing_bitsandbytes_fetches_no_kernel(monkeypatch):
    import kernels

    def importing(name):
        if name == "bitsandbytes":
            with pytest.raises(ImportError):
                kernels.get_kernel("some/kernel")
        imported.append(name)
        return kernels

    imported = []
    monkeypatch.setattr(kernels, "get_kernel", lambda _: "fetched")
    monkeypatch.setattr(process, "import_module", importing)
    process.import_bitsandbytes_offline.__wrapped__()
    assert (imported[-1], kernels.get_kernel("some/kernel")) == ("bitsandbytes", "fetched")


def test_trl_takes_tokens_and_one_gpu(tmp_path):
    from datasets import Dataset
    from trl import DPOConfig

    rows = Dataset.from_list([{"prompt_ids": [5, 6], "chosen_ids": [7], "rejected_ids": [8, 9]}])
    args = DPOConfig(str(tmp_path), use_cpu=True, bf16=False, report_to=[])
    args._n_gpu = 2
    options = {"train_dataset": rows, "processing_class": tiny.tokenizer(), "ref_model": tiny.model()}
    trainer = process.dpo_trainer_on_tokens(tiny.model().requires_grad_(), args, **options)
    assert next(iter(trainer.get_train_dataloader()))["input_ids"].tolist() == [[5, 6, 7, 0], [5, 6, 8, 9]]
    assert trainer.args.n_gpu == 1


def test_absl_lets_go_of_a_captured_stderr():
    from absl import logging as absl_logging

    process.detach_absl_from_stderr()
    assert absl_logging.get_absl_handler().python_handler.stream is sys.__stderr__


def test_a_harness_task_is_built_quietly_with_other_options(tmp_path):
    tasks = pytest.importorskip("lm_eval.tasks")
    import evaluate

    data = tmp_path / "rows.jsonl"
    data.write_text('{"q": "Why?", "a": 0}\n')
    (tmp_path / "mine.yaml").write_text(
        f"{{task: mine, dataset_path: json, dataset_kwargs: {{data_files: {{test: {data}}}, cache_dir: {tmp_path}}},"
        " test_split: test, output_type: multiple_choice, doc_to_text: q, doc_to_target: a, doc_to_choice: [x, z]}"
    )
    log, load = logging.getLogger("lm_eval"), evaluate.load
    level = log.level
    with process.contained_harness():
        manager = tasks.TaskManager(include_path=str(tmp_path), include_defaults=False)
        task = process.build_harness_task(manager, "mine", {"target_delimiter": "="})
        assert (task.config.target_delimiter, log.level) == ("=", logging.ERROR)
        with pytest.raises(InputError, match="code from the Hub"):
            evaluate.load("bleu")
    assert (log.level, evaluate.load) == (level, load)


def test_every_function_is_tried_here():
    source = Path(__file__).read_text()
    functions = re.findall(r"^def ([a-z]\w+)", Path(process.__file__).read_text(), re.MULTILINE)
    assert [name for name in functions if f"process.{name}" not in source] == []


def test_the_heap_is_trimmed_once_a_period(monkeypatch):
    trims, now = [], [0.0]
    monkeypatch.setattr(process.ctypes, "CDLL", lambda _: SimpleNamespace(malloc_trim=trims.append))
    monkeypatch.setattr(process, "time", SimpleNamespace(monotonic=lambda: now[0]))
    for now[0] in (-3.0, -2.0, -1.0, 1.0, 2.0):
        process.return_stale_memory()
    assert len(trims) == 2


def test_cycles_are_looked_for_seldom():
    assert printed_by("import gc; process.collect_cycles_seldom(); print(gc.get_threshold()[0])") == ["20000"]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_the_fused_norm_and_its_gradient_are_pytorchs():
    rows, gradient, (weight, *_) = torch.randn(3, 5, 32, device="cuda")
    expected, (backward,) = torch.autograd.functional.vjp(
        lambda each: torch.nn.functional.rms_norm(each, (32,), weight, 1e-5), (rows,), gradient
    )
    normed, scales = process.rms_norm(rows, weight, 1e-5)
    torch.testing.assert_close(
        (normed, process.rms_norm_gradient(gradient, rows, scales, weight)), (expected, backward)
    )


@pytest.mark.skipif(not process.computes_bfloat16("cpu"), reason="this CPU has no bfloat16 instructions")
def test_a_reordered_matrix_gives_the_same_product():
    inputs, weight, bias, plus = (torch.randn(*shape).bfloat16() for shape in ((5, 32), (48, 32), (48,), (5, 48)))
    plain, reordered = torch.nn.functional.linear(inputs, weight, bias), process.reordered(weight)
    torch.testing.assert_close(process.reordered_linear(inputs, reordered, bias, None), plain, atol=0.1, rtol=0.02)
    summed = process.reordered_linear(inputs, reordered, bias, plus)
    torch.testing.assert_close(summed, plain + plus, atol=0.1, rtol=0.02)


def test_hooks_and_the_attention_in_use_are_found():
    model = tiny.model()
    with model.register_forward_pre_hook(print):
        assert process.has_hooks(model)
    assert not process.has_hooks(model)
    assert process.attention_of(model.config).__name__ == "sdpa_attention_forward"
    assert process.attention_of(tiny.model("gemma2").config) is None
