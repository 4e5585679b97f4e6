"""Compares xinhuo with transformers on real models, which it downloads.

    python tests/peers/transformers_parity.py target/release/xinhuo

It checks `embed --precision f32` on three hub models. It then trains a classifier for a few steps, and checks that
transformers loads the saved folder and gives the same embeddings and scores.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from transformers import AutoModel, AutoTokenizer, logging

TOLERANCE = 1e-4
MODELS = ["google-bert/bert-base-chinese", "google-bert/bert-base-uncased", "sentence-transformers/all-MiniLM-L6-v2"]
# Characters that bert-base-chinese reads as [UNK] and our own models fold.
FOLDED = "这家KFC的“全家桶”……真不错——ＶＩＰ还送Café"
ROWS = [
    {"text": "送餐太慢了，饭都凉了"},
    {"text": FOLDED},
    {"text": ""},
    {"text": "The naïve reviewer's 2nd order\twasn't [MASK] at all 😀 http://example.com/a?b=1"},
    {"text": "房间干净吗？", "text_pair": "Very clean, and quiet at night."},
    {"text": "The noodles were cold. 面是凉的。" * 35},
]


def xinhuo(binary: str, *arguments: str) -> list[dict[str, Any]]:
    rows = "".join(json.dumps(row) + "\n" for row in ROWS)
    command = [binary, *arguments, "--precision", "f32", "--json"]
    output = subprocess.run(command, input=rows, stdout=subprocess.PIPE, encoding="utf-8", check=True).stdout
    return [json.loads(line) for line in output.splitlines()]


def embeddings(name: str) -> torch.Tensor:
    tokenizer = AutoTokenizer.from_pretrained(name)
    model, loading = AutoModel.from_pretrained(name, add_pooling_layer=False, output_loading_info=True)
    assert not loading["missing_keys"], loading
    inputs = [tokenizer(row["text"], row.get("text_pair"), return_tensors="pt") for row in ROWS]
    return torch.stack([model(**tokens).last_hidden_state[0].mean(0) for tokens in inputs])


def agrees(what: str, ours: list[list[float]], theirs: torch.Tensor) -> bool:
    difference: float = (torch.tensor(ours) - theirs).abs().max().item()
    print(f"{what}: largest difference {difference:.1e}")
    return difference <= TOLERANCE


def check_saved(binary: str, folder: str) -> list[bool]:
    xinhuo(binary, "train", "classifier", "examples/data/reviews-test.csv", "--out", folder, "--epochs", "1")
    assert "[UNK]" not in AutoTokenizer.from_pretrained(folder).tokenize(FOLDED)
    means = embeddings(folder)
    weights = load_file(Path(folder) / "model.safetensors")
    hidden = torch.tanh(means @ weights["head.hidden.weight"].T + weights["head.hidden.bias"])
    scores = torch.softmax(hidden @ weights["head.output.weight"].T + weights["head.output.bias"], dim=1)
    return [
        agrees("saved folder, embeddings", [row["embedding"] for row in xinhuo(binary, "embed", folder)], means),
        agrees(
            "saved folder, scores", [[*row["scores"].values()] for row in xinhuo(binary, "predict", folder)], scores
        ),
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", help="the xinhuo executable")
    binary = parser.parse_args().binary
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    torch.set_grad_enabled(False)
    results = [
        agrees(name, [row["embedding"] for row in xinhuo(binary, "embed", name)], embeddings(name)) for name in MODELS
    ]
    with tempfile.TemporaryDirectory() as folder:
        results += check_saved(binary, folder)
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
