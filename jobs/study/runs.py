"""What a study consists of, and how far it has come. All of its state is in its folder."""

from __future__ import annotations

import json
import os
import shutil
import time
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Protocol

HOME = Path(__file__).resolve().parents[2]
INSTALLED = not (HOME / "CMakeLists.txt").exists()  # then HOME is share/lockstep
TRAINER = (HOME / ("../../bin/trainer" if INSTALLED else "build/trainer")).resolve()
WARM_UP_STEPS = 2
OWN_OPTIONS = ["--batch", "--steps", "--epochs", "--out", "--threads", "--eval-every"]
OWN_OPTIONS += ["--checkpoint-every", "--checkpoint-epochs"]


class StudyError(Exception):
    """Something that the user must put right."""


@dataclass(frozen=True)
class Run:
    folder: Path
    ranks: int
    arguments: list[str]  # of the trainer, from its command on

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def log(self) -> Path:
        return self.folder / "log.txt"

    @property
    def job_file(self) -> Path:
        return self.folder / "job"

    def result(self) -> dict[str, Any] | None:
        """The summary of a finished training run, or what a benchmark printed."""
        try:
            if self.arguments[0] == "train":
                summary: dict[str, Any] = json.loads((self.folder / "out/summary.json").read_text())
                return summary if summary["status"] == "finished" else None
            lines = self.log.read_text(errors="replace").splitlines()
            return dict(json.loads(next(line for line in lines if line.startswith('{"'))))
        except (FileNotFoundError, StopIteration, ValueError):
            return None


@dataclass(frozen=True)
class Study:
    folder: Path
    kind: str
    ranks: list[int]
    batch: int
    steps: int
    repeats: int
    on: str
    ranks_per_node: int
    threads: int
    gpus: bool
    time: str
    launch_options: str
    trainer: str
    options: list[str]

    def open(self) -> None:
        """Refuses settings that cannot work, or that differ from those of the runs so far."""
        for word in self.options:
            if word.split("=")[0] in OWN_OPTIONS:
                raise StudyError(f"the study sets {word} itself; see scaling.py --help")
        if not os.access(self.trainer, os.X_OK):
            raise StudyError(f"there is no {self.trainer}; run jobs/setup.sh, or give --trainer")
        if self.steps <= WARM_UP_STEPS:
            raise StudyError(f"--steps must be above the {WARM_UP_STEPS} that are not timed")
        if self.kind == "strong" and self.batch < self.ranks[-1]:
            raise StudyError(f"--batch {self.batch} cannot occupy {self.ranks[-1]} ranks")
        for ranks in self.ranks:
            if ranks > self.ranks_per_node and ranks % self.ranks_per_node:
                raise StudyError(f"{ranks} ranks do not fill nodes of {self.ranks_per_node}")

        may_change = {"folder", "ranks", "repeats", "time", "launch_options"}
        settings = {key: value for key, value in asdict(self).items() if key not in may_change}
        file = self.folder / "study.json"
        if file.exists() and any(self.folder.glob("runs/*/out/summary.json")):
            for key, value in json.loads(file.read_text()).items():
                if settings.get(key) != value:
                    raise StudyError(
                        f"{self.folder} holds a study whose {key} is {value}, not "
                        f"{settings.get(key)}; undo the change, or give another --out"
                    )
            return
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            file.write_text(json.dumps(settings, indent=2) + "\n")
        except OSError as error:
            raise StudyError(f"cannot write to --out {self.folder}: {error.strerror}") from error

    def global_batch(self, ranks: int) -> int:
        return self.batch * ranks if self.kind == "weak" else self.batch

    def training_run(self, ranks: int, repeat: int) -> Run:
        folder = self.folder / "runs" / f"ranks-{ranks}-repeat-{repeat}"
        own = f"--batch {self.global_batch(ranks)} --steps {self.steps} --threads {self.threads}"
        quiet = f"--eval-every 0 --checkpoint-every {self.steps}"
        arguments = ["train", *self.options, *own.split(), *quiet.split()]
        return Run(folder, ranks, [*arguments, "--out", str(folder / "out")])

    def training_runs(self) -> list[Run]:
        """Round by round, so that a slow hour shows as spread and not as poor scaling."""
        repeats = range(1, self.repeats + 1)
        return [self.training_run(ranks, repeat) for repeat in repeats for ranks in self.ranks]

    def projection_run(self, basis: Run) -> Run:
        config = str(basis.folder / "out/config.ini")
        folder = self.folder / "runs" / f"projection-from-{basis.ranks}"
        return Run(folder, basis.ranks, ["bench", "projection", "--json", "--config", config])


class Launcher(Protocol):
    def start(self, run: Run) -> str:
        """Returns the job's id, or nothing if the run is over already."""

    def is_alive(self, job: str) -> bool: ...


def carry_out(runs: list[Run], launcher: Launcher) -> list[Run]:
    """Starts the runs that are neither done nor queued, waits, and returns those that failed."""

    def is_queued(run: Run) -> bool:
        return run.job_file.exists() and launcher.is_alive(run.job_file.read_text())

    waiting = [run for run in runs if run.result() is None]
    for run in waiting:
        if is_queued(run):
            continue
        # A run that was cut short would resume, and be timed over fewer steps.
        shutil.rmtree(run.folder, ignore_errors=True)
        run.folder.mkdir(parents=True)
        print(f"starting {run.name}", flush=True)
        if job := launcher.start(run):
            run.job_file.write_text(job)

    pause = 1.0
    while waiting := [run for run in waiting if run.result() is None and is_queued(run)]:
        if pause == 1:
            print(f"waiting for {len(waiting)} jobs; they outlive Ctrl-C", flush=True)
        time.sleep(pause)
        pause = min(pause * 1.2, 60)

    for run in runs:
        if run.result() is not None:
            shutil.rmtree(run.folder / "out/checkpoints", ignore_errors=True)
    return [run for run in runs if run.result() is None]
