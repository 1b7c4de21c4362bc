"""Checks the logits, the text and the losses of the example `gpt` against `transformers`."""

import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gpt_reference import TEXT, fine_tune, folder_of, load
from transformers import GPT2Config, GPT2LMHeadModel

PROMPTS = [
    "The meaning of life is",
    "Café, naïve, Ångström: I'll   pay\t42½ €\n\n  for it.  ",
    "😀👍🏽 日本語 😀👍🏽 日本語 😀",
    "The end.<|endoftext|> [a,b]",
]
TOKENS, STEPS, BATCH, LENGTH = 24, 20, 2, 32


def gpt(folder: Path, *flags: Any) -> str:
    command = [sys.argv[1], "--model", str(folder), *map(str, flags)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.decode()


def agree(what: str, ours: Any, theirs: Any, true: Any, bound: float) -> bool:
    """Rounding alone may part the two by more. Then ours must be nearer to PyTorch's in f64."""
    apart, our_error, their_error = (
        abs(a - b).max() for a, b in [(ours, theirs), (ours, true), (theirs, true)]
    )
    is_good = bool(apart <= bound or our_error <= their_error)
    print(
        f"{what} of up to {abs(true).max():.3g} differ by {apart:.1e}; from f64, ours by "
        f"{our_error:.1e} and PyTorch's by {their_error:.1e}{'' if is_good else ': FAILED'}",
        flush=True,
    )
    return is_good


def generates_alike(folder: Path, prompts: list[str], scratch: Path, shards: int = 1) -> bool:
    model, tokenizer = load(folder)
    exact, file = load(folder)[0].double(), scratch / "logits.npy"
    logits, are_equal = [], True
    for prompt in prompts:
        text = gpt(
            folder, "--prompt", prompt, "--tokens", TOKENS, "--logits", file, "--shard", shards
        )
        ids = tokenizer(prompt, return_tensors="pt").input_ids
        new = model.generate(ids, max_new_tokens=TOKENS, do_sample=False)[0, ids.shape[1] :]
        expected = prompt + tokenizer.decode(new, skip_special_tokens=True) + "\n"
        if text != expected:
            print(f"the text is {text!r}, and NOT {expected!r}")
            are_equal = False
        logits.append([np.load(file), *(m(ids).logits[0].detach().numpy() for m in (model, exact))])
    ours, theirs, true = np.concatenate(logits, axis=1)
    return agree("logits", ours, theirs, true, 1e-4) and are_equal


def trains_alike(folder: Path, logdir: Path) -> bool:
    flags = "--steps", STEPS, "--batch", BATCH, "--length", LENGTH
    gpt(folder, "--train", TEXT, "--logdir", logdir, *flags)
    ours = np.loadtxt(logdir / "summary.csv", delimiter=",", skiprows=1, usecols=1)
    tokenizer = load(folder)[1]
    theirs, true = (
        np.array(list(fine_tune(load(folder)[0].to(dtype), tokenizer, STEPS, BATCH, LENGTH)))
        for dtype in (torch.float32, torch.float64)
    )
    return agree("losses", ours, theirs, true, 1e-3)


def save_unusual_model(original: Path, folder: Path) -> None:
    """It has no default setting, its weights are bf16 in several files, and it has a new token."""
    tokenizer = load(original)[1]
    tokenizer.add_tokens(["of life"])
    tokenizer.add_prefix_space = True
    tokenizer.init_kwargs["add_prefix_space"] = True
    tokenizer.save_pretrained(folder)
    config = GPT2Config(
        vocab_size=len(tokenizer) + 5,
        n_embd=30,
        n_head=5,
        n_layer=3,
        n_inner=17,
        activation_function="gelu",
        layer_norm_epsilon=0.1,
        scale_attn_weights=False,
        scale_attn_by_inverse_layer_idx=True,
        tie_word_embeddings=False,
        initializer_range=0.3,
    )
    torch.manual_seed(0)
    GPT2LMHeadModel(config).bfloat16().save_pretrained(folder, max_shard_size="2MB")


def main() -> None:
    folder = folder_of(sys.argv[2])
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        print("== As published", flush=True)
        verdicts = [generates_alike(folder, PROMPTS, scratch)]
        print("== Fine-tuned, and then split over two devices", flush=True)
        verdicts.append(trains_alike(folder, scratch / "tuned"))
        verdicts.append(generates_alike(scratch / "tuned", PROMPTS[:1], scratch, shards=2))
        print("== With other settings", flush=True)
        save_unusual_model(folder, scratch / "unusual")
        verdicts.append(generates_alike(scratch / "unusual", PROMPTS, scratch))
    sys.exit(not all(verdicts))


if __name__ == "__main__":
    main()
