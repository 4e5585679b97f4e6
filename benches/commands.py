"""Times each command on a small and on a large input, with BERT-base where it takes a model.

    python benches/commands.py DATA

docs/data.md says how DATA is laid out. The small input shows what starting a command costs. The rate is of the extra
input over the extra time, which is what a program gets that calls the library with its model loaded.
"""

import argparse
import csv
import json
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

SENTENCE = "看到医生们平安回家，我真的很感动"


@dataclass(frozen=True)
class Bench:
    program: list[str]
    work: Path

    def run(self, *arguments: object) -> tuple[float, bytes]:
        start = time.perf_counter()
        finished = subprocess.run([*self.program, *map(str, arguments), "--json"], capture_output=True, check=False)
        if finished.returncode != 0:
            raise SystemExit(finished.stderr.decode(errors="replace"))
        return time.perf_counter() - start, finished.stdout

    def train(self, name: str, *arguments: object) -> Path:
        model = self.work / name
        seconds, output = self.run(*arguments, "--out", model)
        summary: dict[str, Any] = json.loads(output)
        stages = [summary]
        while "first_stage" in stages[0]:
            stages.insert(0, stages[0]["first_stage"])
        rates = " and ".join(f"{stage['tokens_per_second']:,.0f}" for stage in stages)
        outside = seconds - sum(stage["seconds"] for stage in stages)
        print(f"{name:24}{outside:7.2f} s outside the steps, {rates} tokens/s", flush=True)
        return model

    def table(self, texts: list[str]) -> Path:
        path = self.work / f"{len(texts)}.csv"
        with path.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([["text"], *([text] for text in texts)])
        return path

    def read(self, name: str, texts: list[str], *arguments: object) -> None:
        """Runs a command that ends in a table of texts."""
        small = min(self.run(*arguments, self.table([SENTENCE]))[0] for _ in range(2))
        extra = self.run(*arguments, self.table(texts))[0] - small
        rows, characters = len(texts) / extra, sum(map(len, texts)) / extra
        print(f"{name:24}{small:7.2f} s for one text, {rows:,.0f} rows/s, {characters:,.0f} characters/s", flush=True)

    def first(self, count: int, path: Path, separator: str = "\n") -> Path:
        parts = path.read_text(encoding="utf-8").split(separator)[:count]
        short = self.work / f"{count}-{path.name}"
        short.write_text(separator.join([*parts, ""]), encoding="utf-8")
        return short


def time_commands(bench: Bench, data: Path) -> None:
    films, once = data / "sentiment/dmsc", ["--epochs", 1]
    with (films / "unlabelled.csv").open(encoding="utf-8", newline="") as file:
        reviews = [row["text"] for row in csv.DictReader(file)]
    with (data / "cause/posts.jsonl").open(encoding="utf-8") as file:
        posts = [json.loads(row)["text"] for row in file]
    labelled, raw = bench.first(129, data / "sentiment/waimai/labelled.csv"), bench.table(reviews[:100])

    classifier = bench.train("classifier", "train", "classifier", labelled, *once)
    losses = ["--unlabelled", raw, "--mlm-epochs", 1, "--supervised-share", 0]
    bench.train("sa-mla", "train", "classifier", bench.first(33, labelled), *losses, *once)
    bench.train("distill", "distill", classifier, raw, "--epochs", 2)
    sentences = bench.first(128, data / "ner/resume-train.bmes", "\n\n")
    tagger = bench.train("tagger", "train", "tagger", sentences, *once)
    trees = bench.first(128, data / "treebank/gsd-train.conllu", "\n\n")
    parser = bench.train("parser", "train", "parser", trees, *once)
    cause = bench.train("cause", "train", "cause", bench.first(48, data / "cause/sina/full.jsonl"), *once)
    small = ["train", "classifier", films / "labelled.csv", "--epochs", 2, "--method"]
    vae = bench.train("vae", *small, "vae", "--unlabelled", bench.table(reviews[:4000]))
    bench.train("textcnn", *small, "textcnn")
    bench.train("word2vec", "train", "word2vec", films / "unlabelled.csv")

    for name, model in [("classifier", classifier), ("tagger", tagger), ("parser", parser)]:
        bench.read(f"predict, {name}", reviews[:300], "predict", model)
    bench.read("predict, cause", posts[:200], "predict", cause)
    bench.read("embed", reviews[:300], "embed", classifier)
    bench.read("predict, vae", reviews, "predict", vae)
    bench.read("predict, vae, to xlsx", reviews, "predict", vae, "--overwrite", "--out", bench.work / "out.xlsx")
    bench.read("annotate, parser", posts[:1000], "annotate", "--parser", parser)
    bench.read("annotate, words", posts * 4, "annotate", "--rules", "words")
    bench.read("augment", reviews * 8, "augment", "--overwrite", "--out", bench.work / "out.csv")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--precision", default="auto")
    parser.add_argument("--xinhuo", type=Path, default=Path(__file__).resolve().parents[1] / "target/release/xinhuo")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as work:
        program = [str(arguments.xinhuo.resolve()), f"--precision={arguments.precision}"]
        time_commands(Bench(program, Path(work)), arguments.data)


if __name__ == "__main__":
    main()
