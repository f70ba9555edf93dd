import random

import numpy as np
import pytest
import tiny
import torch

from ralfit.engine.generation import View, write
from ralfit.engine.guard import guarded_engine
from ralfit.engine.sampling import Sampling, draw

PAGED = {"llama", "qwen2", "qwen3", "gpt2", "mistral", "cohere", "mixtral", "opt"}


def prompts(seed=0, passage=40):
    """Passages with several questions, a prompt that begins another, and one that is asked twice."""
    pick = random.Random(seed)

    def tokens(most):
        return tuple(pick.randrange(3, tiny.VOCABULARY) for _ in range(pick.randint(1, most)))

    system = tokens(5)
    asked = [text + tokens(6) for text in [system + tokens(passage) for _ in range(4)] for _ in range(3)]
    asked += [tokens(1), asked[0][:-1], asked[1]]
    pick.shuffle(asked)
    return asked


def written(engine, asked, seed=0):
    return write(engine, [View(asked)], 7, lambda token: token % 6 == 0, sampling=Sampling(3, seed, 0.5))


def tokens_of(answers):
    return [[each.tokens for each in group] for group in answers]


@pytest.mark.parametrize("kind", tiny.ARCHITECTURES)
def test_answers_have_a_plain_passs_probabilities(kind):
    engine = guarded_engine(tiny.model(kind), pack_tokens=16)
    assert engine.limits.pages == (kind in PAGED)
    for prompt, answers in zip(prompts(), written(engine, prompts()), strict=True):
        assert len(answers) == 4
        for tokens, log_prob, finished in answers:
            assert log_prob == pytest.approx(tiny.plain_log_probs(engine.model, prompt, tokens).sum().item(), abs=1e-3)
            assert [token % 6 == 0 for token in tokens] == [False] * (len(tokens) - 1) + [finished]
            assert finished or len(tokens) == 7


def test_samples_do_not_depend_on_the_batch_or_the_cache():
    asked, engine = prompts(passage=300), guarded_engine(tiny.model())
    expected = tokens_of(written(engine, asked))
    assert tokens_of(written(engine, asked[3:5])) == expected[3:5]
    assert tokens_of(written(guarded_engine(engine.model, 16), asked)) == expected
    other_seed = tokens_of(written(engine, asked, seed=1))
    assert [each[0] for each in other_seed] == [each[0] for each in expected]
    assert other_seed != expected
    engine.limits.pages = False
    assert tokens_of(written(engine, asked)) == expected


def test_no_token_is_computed_twice():
    engine, passes = guarded_engine(tiny.model(), pack_tokens=32), []
    embedding = engine.model.get_input_embeddings()
    with embedding.register_forward_pre_hook(lambda _, x: passes.append(x[0])):
        answers = written(engine, prompts())
    texts = [prompt + each.tokens[:-1] for prompt, group in zip(prompts(), answers, strict=True) for each in group]
    distinct = {text[: end + 1] for text in texts for end in range(len(text))}
    # Padding is token 0. One more is computed for the last token of the prompt that begins another.
    assert sum(map(torch.count_nonzero, passes)) == sum(text[-1] != 0 for text in distinct) + 1
    assert max(map(torch.numel, passes)) <= 32


def test_draws_follow_the_softmax():
    logits = torch.tensor([[0.5, 0, 0.2, 0, 0, 0, 0.05, 0, 0, 0.25], [0] * 9 + [1]]).log()
    generator = np.random.default_rng(0)
    drawn = draw(logits, [0] * 4000 + [1], [generator] * 4001)
    np.testing.assert_allclose(np.bincount(drawn[:-1]) / 4000, logits[0].exp(), atol=0.02)
    assert drawn[-1] == 9


@pytest.mark.parametrize("style", ["qa", "chat"])
def test_a_model_writes_text_with_its_confidence(style):
    lm = tiny.lm()
    examples = [lm.encoder.render(question, style, ()) for question in tiny.questions(3)]
    answers = lm.write(examples, 5, samples=2)
    assert [each[0].text for each in answers] == lm.generate(examples, 5)
    plain = tiny.plain_log_probs(lm.engine.model, lm.encoder.prompts(examples)[0], answers[0][1].tokens)
    assert answers[0][1].mean_log_prob == pytest.approx(plain.mean().item(), abs=1e-4)
    assert lm.write([], 5) == []
