"""An experiment, and what it is given to run with."""

import csv
import json
import subprocess
import threading
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Scores = dict[str, Any]
LOCKS: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)


@dataclass(frozen=True)
class Trial:
    """One experiment with one seed."""

    program: Path
    data: Path
    seed: int
    # Its own folder, which is deleted afterwards; and one that lasts, for what experiments share.
    scratch: Path
    work: Path

    def lines(self, *arguments: object) -> list[Scores]:
        """Runs a command and returns its JSON lines."""
        command = [str(self.program), *map(str, arguments), "--json"]
        finished = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
        if finished.returncode != 0:
            raise RuntimeError(f"{' '.join(command)}\n{finished.stderr[-1000:].decode(errors='replace')}")
        return [json.loads(line) for line in finished.stdout.splitlines()]

    def xinhuo(self, *arguments: object) -> Scores:
        """Runs a command and returns its JSON result."""
        return self.lines(*arguments)[-1]

    def train(self, *arguments: object) -> tuple[Path, Scores]:
        """`xinhuo train` with this seed. Returns the model's folder and the summary."""
        model = self.scratch / "model"
        options = ["--out", model, "--overwrite", "--seed", self.seed]
        return model, self.xinhuo("train", *arguments, *options)

    def shared(self, name: str, make: Callable[[Path], object]) -> Path:
        """A file or folder that `make` writes once, for every experiment that asks for it."""
        path, mark = self.work / name, self.work / f"{name}.done"
        with LOCKS[name]:
            if not mark.exists():
                make(path)
                mark.touch()
        return path

    def reused_model(self, kind: str, *arguments: object) -> Path:
        """The model of `xinhuo train KIND` with seed 0, trained once."""
        return self.shared(kind, lambda path: self.xinhuo("train", kind, *arguments, "--overwrite", "--out", path))

    def first_rows(self, table: Path, count: int) -> Path:
        """A CSV file's header and its first rows."""
        path = self.scratch / f"first-{count}-{table.name}"
        with table.open(encoding="utf-8", newline="") as source, path.open("w", encoding="utf-8", newline="") as copy:
            csv.writer(copy).writerows(list(csv.reader(source))[: count + 1])
        return path


@dataclass(frozen=True)
class Experiment:
    name: str
    run: Callable[[Trial], Scores]
    seeds: int = 3
    # Those of rank 0, the papers' main comparisons, run first.
    rank: int = 0
