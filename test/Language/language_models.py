"""Small seeded models from transformers, and their signatures run as LiteRT-LM runs them."""

import json
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
import tokenizers
import torch
import transformers
from ai_edge_litert.interpreter import Interpreter

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()

VOCABULARY = 400
TEXT = " ".join(topics["specialnames"].split())[:12000]
TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}"
    "{{ '<' + m['role'] + '> ' + m['content'].strip() + eos_token }}{% endfor %}"
    "{% if add_generation_prompt %}<assistant> {% endif %}"
)
SIZES = {
    "vocab_size": VOCABULARY,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 64,
}


def seeded(kind="llama", **settings):
    sizes = {"vocab_size": VOCABULARY, "n_embd": 64, "n_layer": 2, "n_head": 4, "n_positions": 64}
    tokens = {"bos_token_id": 0, "eos_token_id": 1, "pad_token_id": None}
    settings = (sizes if kind == "gpt2" else SIZES) | tokens | settings
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(
        transformers.AutoConfig.for_model(kind, **settings), attn_implementation="eager"
    )
    # Biases start as zeros and norms as ones, which would hide a fault in reading them.
    for parameter in model.parameters():
        parameter.data += 0.15 * torch.randn_like(parameter)
    return model.eval()


def save_tokenizer(folder, template=TEMPLATE, marks_spaces=False):
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE())
    family = "Metaspace" if marks_spaces else "ByteLevel"
    tokenizer.pre_tokenizer = getattr(tokenizers.pre_tokenizers, family)()
    tokenizer.decoder = getattr(tokenizers.decoders, family)()
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=VOCABULARY, special_tokens=["<s>", "</s>"], show_progress=False
    )
    tokenizer.train_from_iterator([TEXT], trainer)
    tokenizer.save(f"{folder}/tokenizer.json")
    described = {"bos_token": "<s>", "eos_token": {"content": "</s>"}, "chat_template": template}
    Path(folder, "tokenizer_config.json").write_text(json.dumps(described))
    return tokenizer


def change_config(folder, **changes):
    path = Path(folder, "config.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def logits_of(model, tokens):
    with torch.no_grad():
        return model(torch.tensor(tokens[None])).logits[0].numpy()


def generate(path, tokens, prompts):
    """Prefills in parts of the given lengths. Gives the logits of decoding each further token."""
    interpreter = Interpreter(str(path))
    prefill = max(key for key in interpreter.get_signature_list() if key.startswith("prefill"))
    caches, logits, first = {}, [], 0
    for count in [*prompts, *[0] * (len(tokens) - sum(prompts))]:
        run = interpreter.get_signature_runner(prefill if count else "decode")
        inputs = {n: np.zeros(p["shape"], p["dtype"]) for n, p in run.get_input_details().items()}
        places = np.arange(first, first := first + max(count, 1))
        inputs["tokens"][0, : len(places)] = tokens[places]
        inputs["input_pos"][: len(places)] = places
        inputs["mask"][:] = -0.7 * np.finfo(np.float32).max
        for row, place in enumerate(places):
            inputs["mask"][0, 0, row, : place + 1] = 0
        caches = run(**inputs | caches)
        logits += [] if count else [caches.pop("logits")[0, 0]]
    return np.array(logits)
