#!/usr/bin/env python3
"""Runs a weak or strong scaling study, and writes a CSV, figures and an HTML report.

Options after -- go to the trainer. The same command again picks up where it stopped, and may add
rank counts or repeats. For instance:

  jobs/scaling.py weak --ranks 4,8,16,32 --batch 256 --out studies/a --on slurm \\
      --ranks-per-node 4 --gpus -- --config jobs/recipes/imagenet-resnet50.ini --data shards
"""

from __future__ import annotations

import argparse
import importlib.util
import sys
from pathlib import Path

from study.launchers import LAUNCHERS
from study.results import read_measurements, write_csv
from study.runs import TRAINER, Study, StudyError, carry_out


def positive(text: str) -> int:
    if not text.strip().isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number above 0, not '{text}'")
    return int(text)


def rank_counts(text: str) -> list[int]:
    return sorted({positive(word) for word in text.split(",")})


def parse(words: list[str]) -> Study:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("kind", choices=["weak", "strong"])
    add("--ranks", type=rank_counts, required=True, metavar="N1,N2", help="the rank counts")
    add("--out", type=Path, required=True, metavar="DIR", help="the study's folder")
    add("--batch", type=positive, default=128, help="weak: for each rank; strong: global [128]")
    add("--steps", type=positive, default=30, help="of each run; the first 2 are not timed [30]")
    add("--repeats", type=positive, default=3, help="runs of each rank count [3]")
    add("--on", choices=LAUNCHERS, default="local", help="where the runs go [local]")
    add("--ranks-per-node", type=positive, default=1, metavar="N", help="Slurm and PBS [1]")
    add("--threads", type=positive, default=1, metavar="N", help="cores for each rank [1]")
    add("--gpus", action="store_true", help="Slurm and PBS: ask for a GPU for each rank")
    add("--time", default="0:15:00", metavar="H:MM:SS", help="of each job [0:15:00]")
    add("--launch-options", default="", metavar="TEXT", help="more for mpirun, sbatch or qsub")
    add("--trainer", type=Path, default=TRAINER, metavar="PROGRAM")
    end = words.index("--") if "--" in words else len(words)
    given = vars(parser.parse_args(words[:end]))
    given["trainer"] = str(given["trainer"].resolve())
    return Study(folder=given.pop("out").resolve(), options=words[end + 1 :], **given)


def main() -> int:
    study = parse(sys.argv[1:])
    study.open()
    can_draw = importlib.util.find_spec("matplotlib") is not None
    advice = f"figures need matplotlib: {sys.executable} -m pip install matplotlib"
    if not can_draw:
        print(f"scaling.py: {advice}. The runs go ahead.", file=sys.stderr)

    launcher = LAUNCHERS[study.on](study)
    failed = carry_out(study.training_runs(), launcher)
    measurements = read_measurements(study)
    if measurements:
        write_csv(study, measurements)
        # Times from ranks that share cores would spoil the projection.
        sound = [m.ranks for m in measurements if not m.oversubscribed]
        whole_nodes = [r for r in sound if r % study.ranks_per_node == 0]
        basis = max(whole_nodes, default=measurements[0].ranks)
        run = study.projection_run(next(m.run for m in measurements if m.ranks == basis))
        failed += carry_out([run], launcher)
        if not can_draw:
            raise StudyError(f"{advice}, then give this command again. The CSV is written")
        from study.report import write_report

        print(write_report(study, measurements, run.result()))
        print(f"The report is {study.folder / 'report.html'}")
    for run in failed:
        print(f"scaling.py: {run.name} failed; see {run.log}", file=sys.stderr)
    return 1 if failed else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except StudyError as error:
        print(f"scaling.py: {error}", file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        print("\nscaling.py: stopped; the same command continues the study", file=sys.stderr)
        sys.exit(130)
