"""Tokenizers only. The templates in templates/ are model-written, one of each shape."""

import random
import re
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import pytest
import tiny
import twins
from transformers import AutoTokenizer
from transformers.utils import chat_template_utils

from ralfit.data.question import Question
from ralfit.errors import InputError
from ralfit.model.chat import DATE
from ralfit.model.encoding import Encoder

SHAPES = Path(__file__).parent / "templates"
TRL = twins.TEMPLATES
QUESTION = Question("q", "q", "Is it?", ("Yes.",), ("It is not",))


def encoder_for(path, ends=()):
    tokenizer = twins.tokenizer_for(path)
    return Encoder(tokenizer, end_tokens=tokenizer.convert_tokens_to_ids(list(ends)))


def texts(encoder, question, terminated=True):
    (tree,) = encoder.trees([encoder.render(question, "chat")], terminated)
    return encoder.tokenizer.decode(tree.prefix), [encoder.tokenizer.decode(branch) for branch in tree.branches]


def set_clock(monkeypatch, date):
    monkeypatch.setattr(chat_template_utils, "datetime", type("Clock", (), {"now": lambda: date}))


@pytest.mark.parametrize("path", [*sorted(SHAPES.iterdir()), *sorted(TRL.glob("*.jinja"))], ids=lambda path: path.stem)
def test_an_answer_is_what_the_template_renders(path, monkeypatch):
    encoder = encoder_for(path)
    tokenizer = encoder.tokenizer
    set_clock(monkeypatch, datetime(2031, 2, 3))
    example = encoder.render(QUESTION, "chat")
    (tree,) = encoder.trees([example], terminated=True)
    set_clock(monkeypatch, DATE)
    in_parts = re.match(r"idefics|llava|smolvlm(_training)?$", path.stem)
    for answer, branch in zip(QUESTION.answers, tree.branches, strict=True):
        turns = {"user": QUESTION.text, "assistant": answer}.items()
        messages = [{"role": r, "content": [{"type": "text", "text": x}] if in_parts else x} for r, x in turns]
        expected = tokenizer.apply_chat_template(messages, enable_thinking=False)["input_ids"]
        ours = tree.prefix + branch
        assert ours[:-1] == tuple(expected[: len(ours) - 1]) or path.stem.startswith("llava")
        assert answer in tokenizer.decode(branch)
        assert encoder.ends_answer(branch[-1], chat=True)
        assert ours[-1] == expected[len(ours) - 1] if len(ours) <= len(expected) else re.match("glm|llava", path.stem)
    assert encoder.prompts([encoder.render(QUESTION, "chat", ())]) == [tree.prefix]
    assert example.prompt.rfind("<think>") <= example.prompt.rfind("</think>") or "tags" in example.prompt

    prompt, _ = texts(encoder, replace(QUESTION, system="Be brief.", history=(("user", "Hi"), ("assistant", "Ho"))))
    assert re.search("(?s)Be brief.*Hi.*Ho.*Is it", prompt)

    prompt, (answer, _) = texts(encoder, replace(QUESTION, true=("<think>Hm</think>Yes.",)))
    turn = (prompt + answer).rpartition("Is it?")[2]
    assert [turn.count(each) for each in ("<think>", "Hm", "</think>", "Yes.")] == [1, 1, 1, 1]

    markup = "a " + " ".join(tokenizer.added_tokens_encoder)
    questions = [replace(QUESTION, text=x, true=(x,), context=x, system=x) for x in (markup, "a")]
    marked, plain = encoder.trees([encoder.render(each, "chat") for each in questions], terminated=True)
    assert control_tokens(encoder, marked) == control_tokens(encoder, plain)
    assert "".join(markup.split()) in "".join(tokenizer.decode(marked.branches[0]).split())  # Muse adds spaces


def control_tokens(encoder, tree):
    added = encoder.tokenizer.added_tokens_decoder
    return [token for token in tree.prefix + tree.branches[0] if token in added]


@pytest.mark.parametrize(
    ("path", "ends", "prompt_end", "answer"),
    [
        (SHAPES / "space-before-answer.jinja", [], "[/ASK]", " Yes.</s>"),
        (SHAPES / "think-opened.jinja", [], "<turn>assistant\n", "Yes.<end>"),
        (SHAPES / "two-end-tokens.jinja", ["<end>"], "<turn>assistant\n", "Yes.<end>"),
        (TRL / "gptoss.jinja", [], "assistant<|channel|>final<|message|>", "Yes.<|return|>"),
        (TRL / "qwen3.jinja", [], "assistant\n<think>\n\n</think>\n\n", "Yes.<|im_end|>"),
        (TRL / "phi4_mini.jinja", ["<|end|>"], "<|assistant|>", "Yes.<|end|>"),
        (TRL / "glm4_7.jinja", ["<|user|>"], "<|assistant|></think>", "Yes.<|user|>"),
        (TRL / "llama3_1_v2.jinja", [], "assistant<|end_header_id|>\n\n", "Yes.<|eot_id|>"),
    ],
)
def test_where_an_answer_starts_and_ends(path, ends, prompt_end, answer):
    prompt, answers = texts(encoder_for(path, ends), QUESTION)
    assert prompt.endswith(prompt_end)
    assert answers[0] == answer


def test_generation_stops_on_each_end_token():
    encoder = encoder_for(SHAPES / "two-end-tokens.jinja", ["<pad>"])
    stops = [token for token in range(tiny.VOCABULARY) if encoder.ends_answer(token, chat=True)]
    assert encoder.tokenizer.convert_ids_to_tokens(stops) == ["<pad>", "</s>", "<end>"]


def test_a_refused_system_prompt_joins_the_first_user_turn():
    prompt, _ = texts(encoder_for(SHAPES / "no-system-role.jinja"), replace(QUESTION, system="Be brief."))
    assert prompt == "<turn>user\nBe brief.\n\nIs it?<end>\n<turn>assistant\n"


@pytest.mark.parametrize(
    ("template", "message"),
    [
        (None, "no chat template"),
        ("{{ raise_exception('never') }}", "never"),
        ("{% if", "rejects"),
        ("x", "leaves out"),
    ],
)
def test_a_template_that_cannot_work_is_refused(template, message):
    tokenizer = tiny.tokenizer()
    tokenizer.chat_template = template
    with pytest.raises(InputError, match=message):
        Encoder(tokenizer).render(QUESTION, "chat")


@pytest.mark.parametrize("style", ["qa", "primer", "instructed", "lofit", "chat"])
def test_users_text_is_never_a_control_token(style):
    encoder, pick = Encoder(tiny.tokenizer(bos=True)), random.Random(0)
    parts = ["<end>", "<turn>", "</s>", "<s>", "<", "end>", " ", "a", "\n", "é"]
    (plain,) = encoder.trees([encoder.render(replace(QUESTION, context="a", system="a"), style)], terminated=True)
    for _ in range(40):
        text = "".join(pick.choices(parts, k=12))
        example = encoder.render(replace(QUESTION, text=text, true=(text,), context=text, system=text), style)
        (tree,) = encoder.trees([example], terminated=True)
        assert control_tokens(encoder, tree) == control_tokens(encoder, plain)
        assert encoder.tokenizer.decode(tree.prefix + tree.branches[0]).count(text) >= 4


@pytest.mark.parametrize(("name", "marker"), [(tiny.SMOL, "<|im_end|>"), ("google/flan-t5-small", "</s>")])
def test_a_real_tokenizer_reads_a_marker_as_text(name, marker):
    tokenizer = AutoTokenizer.from_pretrained(name)
    (tokens,) = Encoder(tokenizer).encode([f"Stop at {marker} now"])
    assert tokenizer.convert_tokens_to_ids(marker) not in tokens
    assert tokenizer.decode(tokens).endswith(f"{marker[2:]} now")
