"""What int8 and distillation cost in accuracy."""

from functools import partial
from statistics import mean

import causes
from experiment import Experiment, Scores, Trial
from page import Results, table

SETS = ["waimai", "weibo"]
ON_CPU = ["--device", "cpu", "--precision"]


def classify(name: str, trial: Trial) -> Scores:
    folder, student = trial.data / "sentiment" / name, trial.scratch / "student"
    teacher, _ = trial.train("classifier", folder / "labelled.csv")
    trial.xinhuo("distill", teacher, folder / "unlabelled.csv", "--out", student, "--seed", trial.seed)
    ways = {
        "f32": [teacher, "--precision", "f32"],
        "int8": [teacher, *ON_CPU, "int8"],
        "student": [student, *ON_CPU, "int8"],
    }
    answers = {way: trial.lines("predict", model, folder / "test.csv", *rest) for way, (model, *rest) in ways.items()}
    scores = {}
    for way, rows in answers.items():
        scores[way] = mean(row["label"] == row["input"]["label"] for row in rows)
        scores[f"{way}_agreement"] = mean(a["label"] == b["label"] for a, b in zip(rows, answers["f32"], strict=True))
    return scores


def tag(trial: Trial) -> Scores:
    score = partial(trial.xinhuo, "eval", causes.tagger(trial), trial.data / "ner/resume-test.bmes")
    return {"f32": score("--precision", "f32")["f1"], "int8": score(*ON_CPU, "int8")["f1"]}


EXPERIMENTS = [
    *(Experiment(f"faster/{name}", partial(classify, name), seeds=2, rank=1) for name in SETS),
    Experiment("faster/resume", tag, seeds=1, rank=1),
]


def section(results: Results) -> str:
    scores = ["f32", "int8", "int8_agreement", "student", "student_agreement"]
    rows = [[f"{name}, accuracy", *(results.cell(f"faster/{name}", score) for score in scores)] for name in SETS]
    rows.append(["Resume NER, F1", *(results.cell("faster/resume", score) for score in scores[:2]), "", "", ""])
    return f"""
## int8 and students

A supervised BERT in f32 and in [int8](faster.md), and its distilled student in int8. The classifiers have 1,000 labels,
and their students learn from the unlabelled texts. Agreement is the share of test texts that get the label of f32.

{table(["Task", "f32", "int8", "Agreement", "Student", "Agreement"], rows)}
"""
