"""Continue a text with GPT-2, in plain NumPy. The loop over tokens is part of one program."""

import argparse
import json
from pathlib import Path

import numpy as np

import vyre as vy

try:
    from huggingface_hub import snapshot_download
    from safetensors.numpy import load_file
    from tokenizers import Tokenizer
except ImportError as error:
    raise SystemExit(f"{error}. Run pip install '.[gpt2]' in vyre's checkout.") from None

FILES = ["config.json", "model.safetensors", "tokenizer.json"]
PARTS = "ln_1", "attn.c_attn", "attn.c_proj", "ln_2", "mlp.c_fc", "mlp.c_proj"
SETTINGS = {"model_type": "gpt2", "activation_function": "gelu_new", "layer_norm_epsilon": 1e-5}
SETTINGS |= {"scale_attn_weights": True, "scale_attn_by_inverse_layer_idx": False}
SETTINGS |= {"tie_word_embeddings": True}


def load(name):
    """The model and its tokenizer, from a folder or the hub. Each part is stacked by layer."""
    folder = Path(name if Path(name).is_dir() else snapshot_download(name, allow_patterns=FILES))
    config = json.loads((folder / "config.json").read_bytes())
    if changed := [key for key, value in SETTINGS.items() if config.get(key, value) != value]:
        raise ValueError(f"its {changed[0]} is not GPT-2's")
    stored = load_file(folder / "model.safetensors").items()
    w = {key.removeprefix("transformer."): np.asarray(array, np.float32) for key, array in stored}
    model = {"words": w["wte.weight"], "positions": w["wpe.weight"], "end": config["eos_token_id"]}
    model |= {"ln_f": (w["ln_f.weight"], w["ln_f.bias"]), "heads": config["n_head"]}
    for part in PARTS:
        keys = [f"h.{layer}.{part}" for layer in range(config["n_layer"])]
        model[part] = [np.stack([w[f"{key}.{end}"] for key in keys]) for end in ("weight", "bias")]
    return model, Tokenizer.from_file(str(folder / "tokenizer.json")).compile()


def linear(x, weight, bias):
    return x @ weight + bias


def norm(x, weight, bias):
    x = x - x.mean(axis=-1, keepdims=True)
    return x / np.sqrt((x * x).mean(axis=-1, keepdims=True) + 1e-5) * weight + bias


def predict(model, keys, values, tokens, start):
    """The likeliest token after `tokens`, which the cache takes in from position `start`."""
    n, end, (layers, heads, _, size) = len(tokens), start + len(tokens), keys.shape
    x = model["words"][tokens] + model["positions"][start:end]
    is_seen = np.arange(end) <= np.arange(start, end)[:, None]
    for layer in range(layers):
        ln_1, qkv, mix, ln_2, up, down = ([w[layer] for w in model[part]] for part in PARTS)
        q, k, v = linear(norm(x, *ln_1), *qkv).reshape(n, 3, heads, size).transpose(1, 2, 0, 3)
        keys[layer, :, start:end], values[layer, :, start:end] = k, v
        scores = np.where(is_seen, q @ keys[layer, :, :end].mT / size**0.5, -np.inf)
        scores = np.exp(scores - scores.max(axis=-1, keepdims=True))
        found = scores / scores.sum(axis=-1, keepdims=True) @ values[layer, :, :end]
        x = x + linear(found.transpose(1, 0, 2).reshape(x.shape), *mix)
        h = linear(norm(x, *ln_2), *up)
        h = h / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (h + 0.044715 * h * h * h)))
        x = x + linear(h, *down)
    return np.argmax(model["words"] @ norm(x[-1], *model["ln_f"]))


@vy.program
def generate(model, prompt, count):
    """The next `count` tokens, or those before the end of the text."""
    tokens = np.concatenate([prompt, np.zeros(count, prompt.dtype)])
    (layers, width), heads = model["ln_1"][0].shape, model["heads"]
    shape = layers, heads, len(tokens), width // heads
    keys, values = np.empty(shape, np.float32), np.empty(shape, np.float32)
    start, end = 0, len(prompt)
    while end < len(tokens):
        tokens[end] = predict(model, keys, values, tokens[start:end], start)
        if tokens[end] == model["end"]:
            break
        start, end = end, end + 1
    return tokens[len(prompt) : end]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=lambda text: text.encode(errors="replace").decode())
    parser.add_argument("--model", default="openai-community/gpt2", help="a hub's name or a folder")
    parser.add_argument("--tokens", type=int, default=40, help="how many to add; 40 by default")
    options = parser.parse_args()
    try:
        model, tokenizer = load(options.model)
    except Exception as error:  # The hub's and the readers' errors share no other class.
        parser.error(f"cannot load {options.model}: {error}")
    prompt = np.array(tokenizer.encode(options.text).ids or [model["end"]])
    room = len(model["positions"]) - len(prompt)
    if not 0 < options.tokens <= room:
        parser.error(f"--tokens must be positive, and the text leaves room for {max(room, 0)}")
    print(options.text + tokenizer.decode(generate(model, prompt, options.tokens).tolist()))


if __name__ == "__main__":
    main()
