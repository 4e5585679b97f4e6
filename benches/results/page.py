"""Finished results, as the tables and plots of a Markdown page."""

import json
import statistics
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

Curve = Mapping[float, Sequence[float]]


class Results:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.runs: defaultdict[str, dict[int, dict[str, Any]]] = defaultdict(dict)
        for line in path.read_text(encoding="utf-8").splitlines() if path.exists() else []:
            run = json.loads(line)
            self.runs[run["experiment"]][run["seed"]] = run

    def add(self, run: dict[str, Any]) -> None:
        self.runs[run["experiment"]][run["seed"]] = run
        draft = self.path.with_suffix(".draft")
        runs = (seeds[seed] for _, seeds in sorted(self.runs.items()) for seed in sorted(seeds))
        draft.write_text("".join(json.dumps(run, ensure_ascii=False) + "\n" for run in runs), encoding="utf-8")
        draft.replace(self.path)

    def devices(self) -> list[str]:
        return sorted({run["device"] for seeds in self.runs.values() for run in seeds.values()})

    def scores(self, experiment: str, score: str) -> list[Any]:
        """One score of each seed."""
        return [run["scores"][score] for _, run in sorted(self.runs[experiment].items())]

    def percents(self, experiment: str, score: str) -> list[float]:
        return [100 * value for value in self.scores(experiment, score)]

    def cell(self, experiment: str, score: str) -> str:
        """The seeds' mean and standard deviation in percent, and their number."""
        values = self.percents(experiment, score)
        if not values:
            return "not run"
        spread = f" ± {statistics.stdev(values):.1f}" if len(values) > 1 else ""
        return f"{statistics.mean(values):.1f}{spread} ({len(values)})"

    def plot(self, name: str, x_label: str, y_label: str, curves: Mapping[str, Curve], log: bool = False) -> str:
        """Draws each curve's means, with a band from the lowest to the highest value, and returns the image's link."""
        from matplotlib import rc_context
        from matplotlib.figure import Figure

        curves = {label: {x: ys for x, ys in sorted(curve.items()) if ys} for label, curve in curves.items()}
        if not any(curves.values()):
            return f"The plot of {y_label} against {x_label} has not been run."
        figure = Figure(figsize=(6, 3.2), layout="constrained")
        axes = figure.add_subplot(xlabel=x_label, ylabel=y_label, xscale="log" if log else "linear")
        for label, curve in curves.items():
            places, values = list(curve), list(curve.values())
            axes.plot(places, list(map(statistics.mean, values)), marker="o" if len(places) < 12 else "", label=label)
            axes.fill_between(places, list(map(min, values)), list(map(max, values)), alpha=0.15)
            if log:
                axes.set_xticks(places, [f"{place:g}" for place in places])
                axes.minorticks_off()
        axes.legend()
        # Equal results give an equal file.
        with rc_context({"svg.hashsalt": name, "svg.fonttype": "none"}):
            figure.savefig(self.path.with_name(f"{name}.svg"), metadata={"Date": None, "Creator": None})
        return f"![{y_label} against {x_label}]({self.path.parent.name}/{name}.svg)"


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = ["| " + " | ".join(map(str, row)) + " |" for row in [header, *rows]]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])
