"""Trains word2vec with xinhuo and then with gensim, on the same words with the same settings and threads.

    python benches/peers/gensim_word2vec.py posts.txt --out /tmp/vectors

The texts are one a line. Neither is timed on splitting them into words. Both sets of vectors stay in --out,
for `xinhuo train classifier --vectors`. A ratio above 1 means that xinhuo is faster.
"""

import argparse
import json
import os
import subprocess
import time
from pathlib import Path

import jieba
from gensim.models import KeyedVectors, Word2Vec

SIZE, WINDOW, NEGATIVES, SUBSAMPLE, MIN_COUNT, RATE = 300, 5, 5, 1e-3, 3, 0.025


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("texts", type=Path)
    parser.add_argument("--out", type=Path, required=True, help="a folder")
    parser.add_argument("--xinhuo", type=Path, default=Path(__file__).resolve().parents[2] / "target/release/xinhuo")
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--epochs", type=int, default=5)
    return parser.parse_args()


def number_words(texts: Path, numbered: Path) -> list[str]:
    """Writes each word as w0, w1 and so on, which both programs read alike, and returns the words."""
    numbers: dict[str, int] = {}
    with texts.open(encoding="utf-8") as lines, numbered.open("w") as out:
        for line in lines:
            words = [word for word in jieba.cut(line.lower()) if word.isalnum()]
            print(*(f"w{numbers.setdefault(word, len(numbers))}" for word in words), file=out)
    return list(numbers)


def train_xinhuo(corpus: Path, arguments: argparse.Namespace) -> tuple[float, KeyedVectors]:
    out = arguments.out / "numbered.bin"
    settings = {"size": SIZE, "window": WINDOW, "negatives": NEGATIVES, "subsample": SUBSAMPLE, "min-count": MIN_COUNT}
    settings |= {"learning-rate": RATE, "epochs": arguments.epochs, "threads": arguments.threads}
    command = [arguments.xinhuo.resolve(), "train", "word2vec", corpus, "--out", out, "--overwrite", "--json"]
    command += [f"--{name}={value}" for name, value in settings.items()]
    summary = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    return summary["seconds"], KeyedVectors.load_word2vec_format(out, binary=True)


def train_gensim(corpus: Path, arguments: argparse.Namespace, source: dict[str, object]) -> tuple[float, KeyedVectors]:
    model = Word2Vec(
        sg=1,
        vector_size=SIZE,
        window=WINDOW,
        negative=NEGATIVES,
        sample=SUBSAMPLE,
        min_count=MIN_COUNT,
        alpha=RATE,
        workers=arguments.threads,
    )
    model.build_vocab(corpus_file=str(corpus))
    start = time.perf_counter()
    model.train(**source, total_words=model.corpus_total_words, epochs=arguments.epochs)
    return time.perf_counter() - start, model.wv


def main() -> None:
    arguments = parse_arguments()
    arguments.out.mkdir(parents=True, exist_ok=True)
    corpus = arguments.out / "numbered.txt"
    words = number_words(arguments.texts, corpus)
    in_memory = [line.split() for line in corpus.read_text().splitlines()]
    sources: list[dict[str, object]] = [{"corpus_file": str(corpus)}, {"corpus_iterable": in_memory}]
    results = {
        "xinhuo": train_xinhuo(corpus, arguments),
        "gensim": min((train_gensim(corpus, arguments, source) for source in sources), key=lambda result: result[0]),
    }
    total = sum(map(len, in_memory)) * arguments.epochs
    for name, (seconds, numbered) in results.items():
        vectors = KeyedVectors(SIZE)
        vectors.add_vectors([words[int(key[1:])] for key in numbered.index_to_key], numbered.vectors)
        vectors.save_word2vec_format(arguments.out / f"{name}.bin", binary=True)
        print(f"{name}: {len(vectors)} vectors, {seconds:.2f} s, {total / seconds:.0f} words/s")
    print(f"{results['gensim'][0] / results['xinhuo'][0]:.2f} times as fast")


if __name__ == "__main__":
    main()
