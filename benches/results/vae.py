"""The semi-supervised VAE beside its classifier alone."""

import json
from functools import partial
from pathlib import Path
from statistics import mean

from experiment import Experiment, Scores, Trial
from page import Results, table

METHODS = {"bilstm": "Bi-LSTM", "vae": "VAE"}
# Each comparison's data set and file of labels, its name, and the paper's accuracy.
MAIN = {
    ("coae", "full"): ("coae, 3,700 labels", "95.85"),
    ("coae", "labelled"): ("coae, 800 labels", "unknown"),
    ("waimai", "labelled"): ("waimai, 1,000 labels", "not tried"),
}
COAE_LABELS = 3700
SHARES = [5, 20, 40, 65]
LATENT_SIZES, USUAL_LATENT_SIZE = [10, 50, 300], 150
SAMPLES = 500
STEPS_BETWEEN_STOPS = 100
# Models this small leave a GPU to the other experiments.
ON_CPU = ["--device", "cpu", "--threads", "4"]


def train(name: str, labelled: Path, method: str, options: list[object], trial: Trial) -> tuple[Path, Scores]:
    folder = trial.data / "sentiment" / name
    files = ["--unlabelled", folder / "unlabelled.csv", "--dev", folder / "dev.csv"]
    return trial.train("classifier", labelled, "--method", method, *files, *ON_CPU, *options)


def classify(name: str, labels: str | int, method: str, options: list[object], trial: Trial) -> Scores:
    """`labels` is a file's name, or a share of all labels in percent."""
    folder = trial.data / "sentiment" / name
    if isinstance(labels, int):
        labelled = trial.first_rows(folder / "full.csv", COAE_LABELS * labels // 100)
    else:
        labelled = folder / f"{labels}.csv"
    model, _ = train(name, labelled, method, options, trial)
    return {"accuracy": trial.xinhuo("eval", model, folder / "test.csv", *ON_CPU)["accuracy"]}


def samples(name: str, trial: Trial) -> Scores:
    """How often a BERT that learnt from every label gives a sample the label that it was written for."""
    folder, texts = trial.data / "sentiment" / name, trial.scratch / "samples.jsonl"
    model, _ = train(name, folder / "labelled.csv", "vae", [], trial)
    write = partial(trial.lines, "sample", model, *ON_CPU, "--count", SAMPLES, "--seed", trial.seed, "--label")
    texts.write_text("".join(json.dumps(row) + "\n" for label in ("negative", "positive") for row in write(label)))
    judge, _ = trial.train("classifier", folder / "full.csv", "--epochs", 1)
    return {"agreement": trial.xinhuo("eval", judge, texts)["accuracy"]}


def course(trial: Trial) -> Scores:
    """Stops the run now and then to read its loss."""
    folder, losses = trial.data / "sentiment/coae", list[tuple[int, float]]()
    files = [folder / "labelled.csv", "--unlabelled", folder / "unlabelled.csv", "--out", trial.scratch / "model"]
    while True:
        options = ["--method", "vae", "--seed", trial.seed, "--stop-after", STEPS_BETWEEN_STOPS * (len(losses) + 1)]
        summary = trial.xinhuo("train", "classifier", *files, *options, *ON_CPU, "--resume")
        losses.append((summary["steps"], summary["loss"]))
        if summary["finished"]:
            return {"losses": losses}


def named(name: str, labels: str | int, method: str) -> str:
    return f"vae/{name}/{labels}/{method}"


def plain(name: str, labels: str | int, method: str, rank: int) -> Experiment:
    return Experiment(named(name, labels, method), partial(classify, name, labels, method, []), rank=rank)


def with_latent_size(size: int) -> Experiment:
    run = partial(classify, "coae", "labelled", "vae", ["--latent-size", size])
    return Experiment(named("coae", "labelled", f"z{size}"), run, rank=2)


EXPERIMENTS = [
    *(plain(name, labels, method, 0) for name, labels in MAIN for method in METHODS),
    *(Experiment(f"vae/{name}/samples", partial(samples, name), seeds=1) for name in ("coae", "waimai")),
    *(plain("coae", share, method, 1) for share in SHARES for method in METHODS),
    Experiment("vae/coae/course", course, seeds=1, rank=1),
    *map(with_latent_size, LATENT_SIZES),
]


def section(results: Results) -> str:
    def row(name: str, labels: str | int) -> list[str]:
        base, ours = (results.percents(named(name, labels, method), "accuracy") for method in METHODS)
        gain = f"{mean(ours) - mean(base):+.1f}" if ours and base else "not run"
        return [*(results.cell(named(name, labels, method), "accuracy") for method in METHODS), gain]

    header = [*METHODS.values(), "VAE over Bi-LSTM"]
    main = ([title, *row(*key), paper] for key, (title, paper) in MAIN.items())
    shares: dict[float, str | int] = {**{share: share for share in SHARES}, 100: "full"}
    by_share = {
        title: {share: results.percents(named("coae", labels, method), "accuracy") for share, labels in shares.items()}
        for method, title in METHODS.items()
    }
    sizes = {size: f"z{size}" for size in LATENT_SIZES} | {USUAL_LATENT_SIZE: "vae"}
    by_size = ([size, results.cell(named("coae", "labelled", sizes[size]), "accuracy")] for size in sorted(sizes))
    losses = {step: [loss] for run in results.scores("vae/coae/course", "losses") for step, loss in run}
    agreement = ([name, results.cell(f"vae/{name}/samples", "agreement")] for name in ("coae", "waimai"))
    return f"""
## The VAE

Accuracy of [the VAE and of its classifier alone](vae.md). For a seed both start from the same word vectors, made from
the labelled and the unlabelled texts, and both keep the weights that do best on the dev file. coae has the paper's
labelled posts, with 1,000 to test on, but 4,895 unlabelled ones in place of 35,000. Of those, 2,900 are training posts
without their labels, so with all labels only 1,995 are new. These models were trained on the CPU.

{table(["Set", *header, "The paper's VAE"], main)}

With a share of coae's 3,700 labels:

{table(["Share, %", *header], ([share, *row("coae", share)] for share in SHARES))}

{results.plot("coae-labels", "% of the labels", "accuracy on coae", by_share, log=True)}

With 800 of them, by the size of z. The paper does best at 150.

{table(["Size of z", "Accuracy"], by_size)}

{results.plot("coae-objective", "step", "the objective, in nats for each text", {"VAE, 800 labels": losses})}

The share of {SAMPLES} samples of each label that get that label from a BERT, fine-tuned for an epoch on all labels. The
VAE has only the few labels.

{table(["Set", "Agreement"], agreement)}
"""
