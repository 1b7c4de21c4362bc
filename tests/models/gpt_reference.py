"""What the example `gpt` does, in `transformers` and PyTorch."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import snapshot_download
from transformers import AutoModelForCausalLM, AutoTokenizer, logging

# Any English will do.
TEXT = Path(__file__).resolve().parents[2] / "LICENSE"

logging.set_verbosity_error()
logging.disable_progress_bar()


def folder_of(model: str) -> Path:
    if Path(model).is_dir():
        return Path(model)
    files = ["config.json", "tokenizer.json", "model*.safetensors*"]
    return Path(snapshot_download(model, allow_patterns=files))


def load(folder: Path) -> tuple[Any, Any]:
    """The model comes with its dropout off."""
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    return model, AutoTokenizer.from_pretrained(folder)


def fine_tune(model: Any, tokenizer: Any, steps: int, batch: int, length: int) -> Iterator[float]:
    """Yields each step's loss. The rows are those of examples/gpt2/fine_tune.cc."""
    ring = torch.tensor([*tokenizer.encode(TEXT.read_text()), tokenizer.eos_token_id])
    places = (torch.arange(batch) * len(ring) // batch)[:, None] + torch.arange(length + 1)
    optimizer = torch.optim.AdamW(model.parameters(), 5e-5, fused=True)
    for step in range(steps):
        rows = ring[(places + step * length) % len(ring)]
        loss = torch.nn.functional.cross_entropy(
            model(rows[:, :-1], use_cache=False).logits.flatten(0, 1), rows[:, 1:].flatten()
        )
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        yield loss.item()
