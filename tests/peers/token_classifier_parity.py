"""Compares xinhuo's spans with those of transformers' pipeline on dslim/bert-base-NER, which it downloads.

python tests/peers/token_classifier_parity.py target/release/xinhuo
"""

import json
import subprocess
import sys

from transformers import pipeline

MODEL = "dslim/bert-base-NER"
TOLERANCE = 1e-4
TEXTS = [
    "My name is Wolfgang and I live in Berlin",
    "Ingeborg Kvaløy left Tromsø for the University of Wollongong, where she taught Norwegian.",
    "  Shares of AT&T and Coca-Cola fell on Monday;\tthe U.S. Federal Reserve said nothing.",
    "😀 Li Ming flew from Beijing (北京) to São Paulo with Air China 😀 to watch the World Cup.",
    "Paris London Rome",
    "Jean-Baptiste O'Neill, Dr. Xiaoqing Zhuang and McAllister met at Hewlett-Packard's office.",
    "NEW YORK 1996-08-30 - the Yankees beat SEATTLE 4-2.",
    "nothing here has a name",
    "Anna Svensson sailed from Gothenburg to Aberdeen for the Red Cross. " * 25,
]


def main() -> int:
    command = [sys.argv[1], "predict", MODEL, "--precision", "f32", *(f"--text={text}" for text in TEXTS)]
    output = subprocess.run(command, stdout=subprocess.PIPE, encoding="utf-8", check=True).stdout
    ours = [span for line in output.splitlines() for span in json.loads(line)["spans"]]
    find = pipeline("ner", MODEL, aggregation_strategy="first")
    theirs = [span for text in TEXTS for span in find(text)]
    places = [(span["start"], span["end"], span["label"]) for span in ours]
    assert places == [(span["start"], span["end"], span["entity_group"]) for span in theirs], (ours, theirs)
    difference = max(abs(a["score"] - b["score"]) for a, b in zip(ours, theirs, strict=True))
    print(f"the same {len(ours)} spans; the largest difference in a score is {difference:.1e}")
    return 0 if difference <= TOLERANCE else 1


if __name__ == "__main__":
    sys.exit(main())
