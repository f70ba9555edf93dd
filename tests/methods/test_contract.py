"""What every method owes the evaluator. That none sees a test question is tested through `compare`."""

import json

import numpy as np
import pytest
import tiny
import torch

from ralfit import preflight
from ralfit.config import resolve
from ralfit.data.mcq.items import all_orders
from ralfit.edits.policy import applied
from ralfit.errors import InputError
from ralfit.evaluation.measures.orders import label_scores
from ralfit.methods.table import METHODS

UNSEEN = tiny.questions(3, seed=9)
BASELINES = [name for name in METHODS if not name.startswith(("lora", "ralfit"))]


def scores(lm, style="primer"):
    return np.concatenate(lm.score([lm.encoder.render(each, style) for each in UNSEEN]))


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def hooks(model):
    return sum(len(each._forward_hooks) + len(each._forward_pre_hooks) for each in model.modules())


@pytest.mark.parametrize("name", METHODS)
def test_a_policy_repeats_reloads_and_leaves_the_model_alone(name, fit):
    lm = tiny.lm()
    model, base = lm.engine.model, scores(lm)
    weights, hooked = {key: value.clone() for key, value in model.state_dict().items()}, hooks(model)
    policy = fit(name, lm)[-1]
    with applied(lm, policy) as edited:
        tuned = scores(edited)
        assert len(edited.generate([edited.encoder.render(each, "qa", ()) for each in UNSEEN], 3)) == 3
    assert np.abs(tuned - base).max() > 1e-3
    assert np.array_equal(scores(lm), base)
    assert hooks(model) == hooked
    torch.testing.assert_close(model.state_dict(), weights, rtol=0, atol=0)
    fresh = tiny.lm()
    with applied(fresh, policy) as reloaded:
        assert np.array_equal(scores(reloaded), tuned)
    assert contents(fit(name, fresh)[-1]) == contents(policy)
    edits = json.loads((policy / "policy.json").read_bytes())["edits"]
    assert (policy / "adapter").is_dir() == (list(edits) == ["lora"])


@pytest.mark.parametrize(
    ("kind", "dtype", "style"), [("llama", "bfloat16", "chat"), ("t5", "float32", "qa"), ("opt", "float32", "qa")]
)
@pytest.mark.parametrize("name", BASELINES)
def test_other_models_and_prompts(name, kind, dtype, style, fit):
    lm = tiny.lm(kind)
    lm.engine.model.to(getattr(torch, dtype))
    options = {"train.prompt": style, "train.epochs": 1}
    own = {"strengths": 4} if "strengths" in dict(resolve(method=name).method.own) else {}
    base = scores(lm, style)
    with applied(lm, fit(name, lm, options, **own)[-1]) as edited:
        assert not np.array_equal(scores(edited, style), base)
        assert np.isfinite(label_scores(edited, all_orders(UNSEEN[0]))["score"]).all()
        assert all(edited.continuations([edited.encoder.render(each, style, ()) for each in UNSEEN], 2))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"itti": {"strengths": 1}}, "did you mean method.options.iti"),
        (
            {"iti": {"strength": 1}},
            "unknown option method.options.iti.strength; did you mean method.options.iti.strengths",
        ),
        ({"ralfit": {"rank": 1}}, "unknown option method.options.ralfit"),
        ({"iti": {"strengths": []}}, "method.options.iti.strengths"),
        ({"sora": {"shrink": "much"}}, "method.options.sora.shrink"),
        ({"icd": {"data": "./absent.jsonl"}}, "absent.jsonl"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        preflight.check(resolve(options={"method.options": options}))
