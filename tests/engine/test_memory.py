import traceback
import weakref
from unittest.mock import Mock

import pytest
import tiny
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from ralfit.engine.core import Tap
from ralfit.engine.generation import View, write
from ralfit.engine.guard import guarded_engine
from ralfit.engine.packing import Tree
from ralfit.engine.pressure import release_memory
from ralfit.engine.sampling import Sampling
from ralfit.errors import RalfitError, without_frames

TREES = [Tree((size, 3, 4, 5), (tuple(range(size, size + 9)), (9, size))) for size in range(6, 86)]
ERRORS = [
    torch.OutOfMemoryError(),
    RuntimeError("MPS backend out of memory (MPS allocated: 9.02 GB)"),
    RuntimeError("DefaultCPUAllocator: can't allocate memory"),
]


@pytest.fixture(autouse=True)
def without_collection(monkeypatch):
    """A collection after each refusal would take most of the time."""
    monkeypatch.setattr("ralfit.engine.core.release_memory", lambda: None)


class Capped(TorchDispatchMode):
    """Refuses every new tensor of more than `most` elements."""

    def __init__(self, most, error=ERRORS[0]):
        super().__init__()
        self.most, self.error, self.refusals = most, error, 0

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        result = operator(*args, **kwargs or {})
        allocates = not operator.is_view and not operator._schema.is_mutable
        if allocates and isinstance(result, torch.Tensor) and result.numel() > self.most:
            self.refusals += 1
            raise type(self.error)(*self.error.args)
        return result


def scores(engine):
    return engine.score(TREES)


def activations(engine):
    tap = Tap("model.layers.1.mlp.down_proj")
    return [row for each in engine.activations(TREES, [tap], every_token=True) for row in each[tap].tolist()]


def written(engine):
    answers = write(engine, [View([tree.prefix for tree in TREES[:20]])], 3, lambda _: False, sampling=Sampling(2))
    return [[each.tokens for each in group] for group in answers]


@pytest.mark.parametrize(("work", "error"), list(zip([scores, activations, written], ERRORS, strict=True)))
def test_any_large_allocation_may_fail(work, error):
    engine = guarded_engine(tiny.model())
    expected = work(engine)
    with Capped(9000, error) as cap:
        found = work(engine)
    assert cap.refusals
    torch.testing.assert_close(found, expected, atol=2e-4, rtol=1e-4)


def test_the_budget_recovers_and_training_has_its_own():
    engine, budgets = guarded_engine(tiny.model()), []

    def work(most):
        if engine.limits.budget > most:
            raise torch.OutOfMemoryError
        budgets.append(engine.limits.budget)

    engine.within_memory(work, 300)
    with torch.no_grad():
        engine.within_memory(work, 2000)
    for _ in range(4):
        engine.within_memory(work, 2000)
    assert budgets == [256, 1024, 256, 256, 256, 1024]
    with pytest.raises(RalfitError, match="one sequence a pass") as raised:
        engine.within_memory(work, 8)
    assert raised.value.__context__ is None


def test_shortages_that_pass_never_add_up_to_a_failure():
    engine = guarded_engine(tiny.model())
    work = Mock(side_effect=[torch.OutOfMemoryError, "done"] * 20)
    assert [engine.within_memory(work) for _ in range(20)] == ["done"] * 20


def test_a_dropped_model_is_freed():
    engine = guarded_engine(tiny.model())
    scores(engine), written(engine)
    weight = weakref.ref(engine.head.layer.weight)
    del engine
    release_memory()
    assert weight() is None


@pytest.mark.parametrize("fault", [lambda engine: engine.score([Tree((1,), ((10**6,),))]), lambda engine: engine.odd])
def test_a_failed_tasks_error_does_not_keep_the_model_alive(fault):
    def task(engine):
        try:
            (lambda: fault(engine))()
        except Exception as error:
            return without_frames(error)

    engine = guarded_engine(tiny.model())
    weight, error = weakref.ref(engine.head.layer.weight), task(engine)
    del engine
    release_memory()
    assert weight() is None and "in task" in "".join(traceback.format_exception(error))


def test_sequences_past_a_sliding_window_share_a_pass():
    engine, passes = guarded_engine(tiny.model("mistral")), []
    with engine.model.get_input_embeddings().register_forward_pre_hook(lambda _, x: passes.append(x[0].shape)):
        engine.score([Tree(tuple(range(3, 43)), ((size, 7), (size, 8, 9))) for size in range(5)])
    assert len(passes) == 1
