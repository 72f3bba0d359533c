"""jobs/scaling.py, as a user runs it. TRAINER names the program."""

import csv
import os
import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

JOBS = Path(__file__).resolve().parents[2] / "jobs"
sys.path.insert(0, str(JOBS))

from study.results import PARTS, Measurement, points_of, verdict  # noqa: E402
from study.runs import Run  # noqa: E402

# Runs the job at once on this machine, with what PBS would tell it.
QSUB = r"""#!/bin/bash
log=$(grep -oP -- '-o \K\S+' <<<"$*")
yes localhost | head -n "$(grep -oP 'mpiprocs=\K\d+' <<<"$*")" >"$log.nodes"
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 WALLTIME=0:10:00
PBS_JOBID=1.test PBS_O_WORKDIR=$PWD PBS_NODEFILE=$log.nodes "${@: -1}" &>"$log"
echo 1.test
"""
QSTAT = "#!/bin/sh\necho 'qstat: Unknown Job Id' >&2\nexit 153\n"


class Studies(unittest.TestCase):
    def setUp(self):
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.folder = Path(scratch.name)

    def study(self, words, options="--model mnist-cnn"):
        own = f"--trainer {os.environ['TRAINER']} --out study --steps 4 {words}"
        return subprocess.run(
            [sys.executable, JOBS / "scaling.py", *f"{own} -- --device cpu {options}".split()],
            cwd=self.folder,
            env=os.environ | {"PATH": f"{self.folder}:{os.environ['PATH']}"},
            capture_output=True,
            text=True,
        )

    def rows(self, *columns):
        with (self.folder / "study/results.csv").open() as file:
            return [tuple(row[column] for column in columns) for row in csv.DictReader(file)]

    def test_a_study_picks_up_where_it_stopped(self):
        first = self.study("weak --ranks 1,2 --repeats 1 --batch 4")
        self.assertEqual(first.returncode, 0, first.stderr)
        (self.folder / "study/runs/ranks-2-repeat-1/out/summary.json").unlink()
        second = self.study("weak --ranks 1,2 --repeats 2 --batch 4")
        self.assertEqual(
            re.findall(r"starting (\S+)", second.stdout),
            ["ranks-2-repeat-1", "ranks-1-repeat-2", "ranks-2-repeat-2"],
        )
        self.assertEqual(self.rows("ranks", "global_batch"), [("1", "4")] * 2 + [("2", "8")] * 2)

        page = (self.folder / "study/report.html").read_text()
        self.assertEqual(re.findall(r'src="(.{10})', page), ["data:image"] * 4)
        self.assertIn("These are not measurements", page)
        for name in ["throughput", "efficiency", "breakdown", "projection"]:
            figure = self.folder / "study/figures" / name
            self.assertEqual(figure.with_suffix(".pdf").read_bytes()[:4], b"%PDF")
            self.assertEqual(figure.with_suffix(".png").read_bytes()[1:4], b"PNG")

        changed = self.study("weak --ranks 1,2 --batch 8")
        self.assertEqual(changed.returncode, 2)
        self.assertIn("batch is 4, not 8", changed.stderr)

    def test_oversubscribed_runs_are_marked(self):
        threads = len(os.sched_getaffinity(0))
        done = self.study(f"strong --ranks 1,2 --repeats 1 --batch 4 --threads {threads}")
        self.assertEqual(
            self.rows("global_batch", "oversubscribed"), [("4", "False"), ("4", "True")]
        )
        self.assertIn("The runs on 2 ranks were oversubscribed", done.stdout)

    def test_pbs_gets_the_options(self):
        for name, text in [("qsub", QSUB), ("qstat", QSTAT)]:
            (self.folder / name).write_text(text)
            (self.folder / name).chmod(0o755)
        done = self.study("weak --on pbs --ranks 2 --ranks-per-node 2 --repeats 1 --batch 3")
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertEqual(self.rows("ranks", "global_batch"), [("2", "6")])

    def test_mistakes_are_named(self):
        for words, options, named in [
            ("weak --ranks 1", "--model nonet", "nonet"),
            ("weak --ranks 1", "--batch 3", "sets --batch"),
            ("weak --ranks 1,x", "", "'x'"),
            ("strong --ranks 8 --batch 4", "", "cannot occupy"),
            ("weak --ranks 6 --ranks-per-node 4", "", "do not fill"),
        ]:
            done = self.study(words, options)
            self.assertEqual(done.returncode, 2)
            self.assertIn(named, done.stderr)


class Verdicts(unittest.TestCase):
    @staticmethod
    def measured(ranks, batch, **parts):
        times = dict.fromkeys(PARTS, 0) | parts | {"total_ms": sum(parts.values())}
        summary = {
            "images_per_s": 1000 * batch / times["total_ms"],
            "oversubscribed": False,
            "step_time": times | {"slowest_rank": 3, "slowest_host": "n7"},
        }
        return Measurement(Run(Path(), ranks, []), 1, summary)

    def test_the_largest_loss_is_named(self):
        one = self.measured(2, 8, compute_ms=80, data_ms=20)
        weak = self.measured(8, 32, compute_ms=82, data_ms=20, slowest_ms=13, exposed_ms=10)
        self.assertRegex(verdict("weak", points_of([one, weak])), "is 80%.*13.0 ms.*rank 3 on n7")
        strong = self.measured(8, 8, compute_ms=22, data_ms=20, exposed_ms=8)
        self.assertRegex(verdict("strong", points_of([one, strong])), "is 50%.*for data.*15.0 ms")


if __name__ == "__main__":
    unittest.main()
