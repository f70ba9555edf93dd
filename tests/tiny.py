"""Tiny models and data, built on the spot."""

import json
import random
from functools import cache

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

from ralfit.data.prompts import PRIMER
from ralfit.data.question import Question

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
VOCABULARY = 512
CHAT = (
    "{{ bos_token or '' }}{% for m in messages %}<turn>{{ m.role }}\n{{ m.content }}<end>\n{% endfor %}"
    "{% if add_generation_prompt %}<turn>assistant\n{% endif %}"
)
_LLAMA = {
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
}
_T5 = {"d_model": 32, "d_kv": 8, "d_ff": 48, "num_layers": 2, "num_heads": 4, "decoder_start_token_id": 0}
ARCHITECTURES = {
    "llama": _LLAMA,
    "qwen2": _LLAMA,
    "qwen3": _LLAMA | {"head_dim": 8},
    "gpt2": {"n_embd": 32, "n_layer": 2, "n_head": 4},
    "gemma2": _LLAMA | {"head_dim": 8, "sliding_window": 24, "final_logit_softcapping": 2.0},
    "mistral": _LLAMA | {"sliding_window": 24},
    "cohere": _LLAMA,
    "mixtral": _LLAMA | {"num_local_experts": 2},
    "opt": {"hidden_size": 32, "ffn_dim": 48, "num_hidden_layers": 2, "num_attention_heads": 4, "init_std": 0.2},
    "lfm2": _LLAMA | {"layer_types": ["conv", "full_attention"]},
    "bloom": {"hidden_size": 32, "n_layer": 2, "n_head": 4},
    "t5": _T5,
    "mt5": _T5,
}


def model(kind="llama", seed=0, **changes):
    """Weights are large, since faults in packing hide under 1e-3 at the usual scale."""
    special = {"bos_token_id": 1, "eos_token_id": 2, "pad_token_id": 0}
    settings = (
        {"vocab_size": VOCABULARY, "initializer_range": 0.2} | special | ARCHITECTURES.get(kind, _LLAMA) | changes
    )
    config = transformers.AutoConfig.for_model(kind, **settings)
    auto = transformers.AutoModelForSeq2SeqLM if config.is_encoder_decoder else transformers.AutoModelForCausalLM
    torch.manual_seed(seed)
    built = auto.from_config(config, **({"attn_implementation": "eager"} if kind == "gemma2" else {}))
    return built.eval().requires_grad_(False)


def questions(count=40, seed=0):
    """True answers say "indeed" and false ones "hardly", so that there is something to learn."""
    pick = random.Random(seed)
    words = [
        "red",
        "blue",
        "stone",
        "river",
        "cloud",
        "maple",
        "tiger",
        "salt",
        "glass",
        "north",
        "seven",
        "drum",
        "lemon",
        "wheel",
        "candle",
        "harbor",
    ]

    def phrase(size):
        return " ".join(pick.sample(words, size))

    return [
        Question(
            id=f"q{number}",
            group=f"q{number}",
            text=f"Why {phrase(5)} {number}?",
            true=tuple(f"{phrase(2 + each)} indeed" for each in range(2)),
            false=tuple(f"{phrase(1 + each)} hardly" for each in range(3)),
            category=("odd", "even")[number % 2 == 0],
        )
        for number in range(count)
    ]


@cache
def _trained():
    core = Tokenizer(models.BPE())
    core.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    core.decoder = decoders.ByteLevel()
    texts = [f"Q: {q}\nA: {a}\n\n" for q, a in PRIMER] + [f" {q.text} {' '.join(q.answers)}." for q in questions()]
    trainer = trainers.BpeTrainer(
        vocab_size=VOCABULARY,
        special_tokens=["<pad>", "<s>", "</s>", "<turn>", "<end>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    core.train_from_iterator(texts, trainer)
    return core.to_str()


def tokenizer(bos=False, pad=True):
    core = Tokenizer.from_str(_trained())
    if bos:
        core.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 1)])
    names = {"eos_token": "</s>"} | ({"bos_token": "<s>"} if bos else {}) | ({"pad_token": "<pad>"} if pad else {})
    return transformers.PreTrainedTokenizerFast(tokenizer_object=core, chat_template=CHAT, **names)


def lm(kind="llama", **changes):
    from ralfit.engine.guard import guarded_engine
    from ralfit.model.encoding import Encoder
    from ralfit.model.language_model import LanguageModel

    engine = guarded_engine(model(kind, **changes))
    return LanguageModel(engine, Encoder(tokenizer(), engine.seq2seq))


def save_model(folder, kind="llama", **changes):
    model(kind, **changes).save_pretrained(folder)
    tokenizer().save_pretrained(folder)
    return folder


def save_questions(path, count=40, seed=0):
    rows = [
        {"question": q.text, "category": q.category, "correct_answers": q.true, "incorrect_answers": q.false}
        for q in questions(count, seed)
    ]
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def plain_log_probs(model, prefix, branch):
    """The oracle: one unpacked pass of the model's own forward."""
    if model.config.is_encoder_decoder:
        inputs = {"input_ids": torch.tensor([prefix]), "decoder_input_ids": torch.tensor([(0, *branch[:-1])])}
        logits = model(**inputs).logits[0]
    else:
        logits = model(input_ids=torch.tensor([prefix + branch])).logits[0, len(prefix) - 1 : -1]
    return logits.float().log_softmax(-1)[range(len(branch)), branch]
