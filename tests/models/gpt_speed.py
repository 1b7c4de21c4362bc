"""Times the example `gpt` beside `transformers` and llama.cpp, with f32 weights, on all cores.

The sides take turns, and each figure is the median of its rounds. A rate leaves out the prompt and
the first two tokens, and a step of training leaves out the first two steps.
"""

import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import gguf
from gpt_reference import TEXT, fine_tune, folder_of, load

PROMPT = "Once upon a time, in a small village by the sea, there lived"
TOKENS, STEPS, BATCH, LENGTH, ROUNDS = 128, 6, 4, 128, 5
CORES = len(os.sched_getaffinity(0))

Figures = dict[str, float]


def write_gguf(model: Any, path: Path) -> None:
    """llama.cpp's file of the same weights. `llama-bench` needs no tokenizer."""
    config, writer = model.config, gguf.GGUFWriter(path, "gpt2")
    writer.add_block_count(config.n_layer)
    writer.add_context_length(config.n_positions)
    writer.add_embedding_length(config.n_embd)
    writer.add_feed_forward_length(config.n_inner or 4 * config.n_embd)
    writer.add_head_count(config.n_head)
    writer.add_layer_norm_eps(config.layer_norm_epsilon)
    writer.add_vocab_size(config.vocab_size)
    writer.add_tokenizer_model("no_vocab")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.GPT2, config.n_layer)
    for name, weight in model.named_parameters():
        array = (weight.T if ".c_" in name and weight.ndim == 2 else weight).detach().contiguous()
        writer.add_tensor(names.get_name(name, try_suffixes=(".weight", ".bias")), array.numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def weft_generation(folder: Path) -> Figures:
    command = [sys.argv[1], "--model", str(folder), "--prompt", PROMPT, "--tokens", str(TOKENS)]
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout and process.stderr
        process.stdout.read(len(PROMPT) + 1)
        first = time.perf_counter() - start
        rate = float(re.findall(rb"(\S+) tokens/s", process.stderr.read())[0])
    return {"Weft, seconds to the first token": first, "Weft, tokens/s": rate}


class Stopwatch:
    """A streamer, which `generate` gives the prompt and then each token."""

    def __init__(self) -> None:
        self.times: list[float] = []

    def put(self, _: Any) -> None:
        self.times.append(time.perf_counter())

    def end(self) -> None:
        del self.times[:2]


def transformers_generation(model: Any, tokenizer: Any) -> Figures:
    ids, watch = tokenizer(PROMPT, return_tensors="pt").input_ids, Stopwatch()
    model.generate(ids, max_new_tokens=TOKENS, do_sample=False, streamer=watch)
    return {"transformers, tokens/s": (len(watch.times) - 1) / (watch.times[-1] - watch.times[0])}


def llama_generation(file: Path) -> Figures:
    """The faster of its two kinds of attention. It picks no tokens, and its cache is in f16."""
    flags = f"-p 0 -n {TOKENS} -r 1 -t {CORES} -fa 0,1 -o json"
    output = subprocess.check_output(
        ["llama-bench", "-m", str(file), *flags.split()], stderr=subprocess.DEVNULL
    )
    return {"llama.cpp, tokens/s": max(run["avg_ts"] for run in json.loads(output))}


def training(side: str, command: list[Any]) -> Figures:
    """A child's peak starts at its parent's size, so a small process stands between."""
    peak = (
        "import resource, subprocess, sys; subprocess.check_call(sys.argv[1:]);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    output = subprocess.check_output([sys.executable, "-c", peak, *map(str, command)], text=True)
    seconds = [float(text) for text in re.findall(r"(\S+) s a step", output)]
    return {
        f"{side}, seconds a step": statistics.median(seconds[2:]),
        f"{side}, MB in training": int(output.split()[-1]) / 1024,
    }


def train_in_pytorch(folder: Path) -> None:
    model, tokenizer = load(folder)
    start = time.perf_counter()
    for _ in fine_tune(model, tokenizer, STEPS, BATCH, LENGTH):
        print(f"{time.perf_counter() - start} s a step")
        start = time.perf_counter()


def main() -> None:
    folder = folder_of(sys.argv[2])
    model, tokenizer = load(folder)
    rounds = []
    with tempfile.TemporaryDirectory() as scratch:
        write_gguf(model, file := Path(scratch) / "model.gguf")
        os.sync()
        for _ in range(ROUNDS):
            rounds.append(
                weft_generation(folder)
                | transformers_generation(model, tokenizer)
                | llama_generation(file)
            )
        flags = "--steps", STEPS, "--batch", BATCH, "--length", LENGTH, "--logdir", scratch
        figures = {name: statistics.median(each[name] for each in rounds) for name in rounds[0]}
        figures |= training("PyTorch", [sys.executable, "-B", __file__, "--train", folder])
        figures |= training("Weft", [sys.argv[1], "--model", folder, "--train", TEXT, *flags])
    for name, figure in figures.items():
        print(f"{name:34}{figure:8.4g}")


if __name__ == "__main__":
    train_in_pytorch(Path(sys.argv[2])) if sys.argv[1] == "--train" else main()
