"""A GGUF export of a real model, served with the commands that it prints."""

import json
from importlib.resources import files
from typing import NamedTuple

import pytest
import tiny
from peft import PeftModel
from transformers import AutoModelForCausalLM, AutoTokenizer

from ralfit.config import ModelConfig
from ralfit.model.source import model_folder
from shipping.base_gguf import write_base
from shipping.exports import Trained
from shipping.servers import missing, serve

TOKENS = 8
PLAIN = (files("ralfit.data") / "sets/plain.jsonl").read_text(encoding="utf-8").splitlines()
QUESTIONS = [json.loads(line)["question"] for line in PLAIN[:20]]
CHATS = [[{"role": "user", "content": question}] for question in QUESTIONS]
CHATS[0] = [{"role": "system", "content": "Be brief."}, *CHATS[0]]
CHATS[1] = [*CHATS[2], {"role": "assistant", "content": "I don't know."}, *CHATS[1]]


def needs(program):
    reason = missing(program)
    return pytest.mark.skipif(bool(reason), reason=str(reason))


class Expected(NamedTuple):
    folder: object
    commands: list
    prompt_tokens: list
    base: list
    tuned: list

    def command(self, start):
        return next(line for line in self.commands if line.startswith(start))

    def check(self, answers, prompt_tokens):
        assert prompt_tokens == self.prompt_tokens
        answers = [answer.strip() for answer in answers]
        print(
            "RESULT", sum(map(str.__eq__, answers, self.tuned)), sum(map(str.__ne__, answers, self.base)), answers[:5]
        )
        assert sum(map(str.__eq__, answers, self.tuned)) >= 18, list(zip(answers, self.tuned, strict=True))
        assert sum(map(str.__ne__, answers, self.base)) >= 18, list(zip(answers, self.base, strict=True))


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    folder, checkpoint = tmp_path_factory.mktemp("served"), model_folder(ModelConfig(name=tiny.SMOL))
    trained = Trained(checkpoint, folder / "adapter", spread=1.1, layers=(3, 14, 25))
    commands = trained.export("gguf", folder / "tuned")["serve"].splitlines()
    tokenizer = AutoTokenizer.from_pretrained(checkpoint, padding_side="left")
    model = AutoModelForCausalLM.from_pretrained(checkpoint, dtype="float32")
    write_base(model, tokenizer, folder / "tuned/base.gguf")
    inputs = tokenizer.apply_chat_template(CHATS, add_generation_prompt=True, padding=True, return_tensors="pt")

    def answers(model):
        tokens = model.generate(**inputs, max_new_tokens=TOKENS, do_sample=False)[:, inputs["input_ids"].shape[1] :]
        return [answer.strip() for answer in tokenizer.batch_decode(tokens, skip_special_tokens=True)]

    lengths = inputs["attention_mask"].sum(1).tolist()
    return Expected(
        folder, commands, lengths, answers(model), answers(PeftModel.from_pretrained(model, trained.adapter))
    )


@needs("llama-server")
def test_llama_cpp_writes_what_peft_does(expected):
    requests = [("/v1/chat/completions", {"messages": chat, "max_tokens": TOKENS}) for chat in CHATS]
    _, replies = serve(expected.command("llama-server") + " --threads 1", "", requests, expected.folder)
    answers = [reply["choices"][0]["message"]["content"] for reply in replies]
    expected.check(answers, [reply["usage"]["prompt_tokens"] for reply in replies])


@needs("ollama")
def test_ollama_writes_what_peft_does(expected):
    settings = {"model": "tuned", "stream": False, "options": {"num_predict": TOKENS, "num_thread": 1}}
    requests = [("/api/chat", settings | {"messages": chat}) for chat in CHATS]
    commands = "\n".join([expected.command("cp"), expected.command("ollama create")])
    _, replies = serve("ollama serve", commands, requests, expected.folder)
    expected.check(
        [reply["message"]["content"] for reply in replies], [reply["prompt_eval_count"] for reply in replies]
    )
