"""Starts a run with mpirun, Slurm or PBS."""

from __future__ import annotations

import os
import re
import shlex
import subprocess
from collections.abc import Callable

from study.runs import HOME, Launcher, Run, Study, StudyError


def call(command: list[str], **variables: str) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(command, capture_output=True, text=True, env=os.environ | variables)
    except FileNotFoundError as error:
        raise StudyError(f"{command[0]} is not on the PATH; is --on right?") from error


class Local:
    def __init__(self, study: Study) -> None:
        self.study = study

    def start(self, run: Run) -> str:
        options = shlex.split(self.study.launch_options)
        mpirun = [str(HOME / "jobs/mpirun.sh"), "-np", str(run.ranks)]
        done = call([*mpirun, *options, self.study.trainer, *run.arguments])
        run.log.write_text(done.stdout + done.stderr)
        if done.returncode == 127:
            raise StudyError("mpirun is not on the PATH; is --on right?")
        if done.returncode == 2:
            message = next((line for line in done.stderr.splitlines() if "trainer" in line), "")
            raise StudyError(f"{run.name} was refused: {message or run.log}")
        return ""

    def is_alive(self, job: str) -> bool:
        return False


class Scheduler:
    def __init__(self, study: Study) -> None:
        self.study = study

    def layout(self, run: Run) -> tuple[int, int]:
        """Nodes, and ranks on each."""
        per_node = min(run.ranks, self.study.ranks_per_node)
        return run.ranks // per_node, per_node

    def submit(self, program: str, options: list[str], script: list[str], **variables: str) -> str:
        command = [program, *options, *shlex.split(self.study.launch_options), *script]
        done = call(command, LOCKSTEP_HOME=str(HOME), TRAINER=self.study.trainer, **variables)
        if done.returncode != 0:
            raise StudyError(f"{shlex.join(command)} failed: {done.stderr.strip()}")
        return done.stdout.strip().split(";")[0]


class Slurm(Scheduler):
    def start(self, run: Run) -> str:
        nodes, per_node = self.layout(run)
        options = [
            "--parsable",
            f"--job-name=lockstep-{run.name}",
            f"--nodes={nodes}",
            f"--ntasks-per-node={per_node}",
            f"--cpus-per-task={self.study.threads}",
            f"--time={self.study.time}",
            f"--output={run.log}",
            "--exclusive",  # neighbours would spoil the times
        ]
        if self.study.gpus:
            options.append(f"--gpus-per-node={per_node}")
        return self.submit("sbatch", options, [str(HOME / "jobs/slurm.sh"), *run.arguments])

    def is_alive(self, job: str) -> bool:
        done = call(["squeue", "--noheader", "--jobs", job])
        # A controller that does not answer has not ended the job.
        return bool(done.stdout) if done.returncode == 0 else "Invalid job id" not in done.stderr


class Pbs(Scheduler):
    def start(self, run: Run) -> str:
        nodes, per_node = self.layout(run)
        threads = self.study.threads
        select = f"{nodes}:ncpus={per_node * threads}:mpiprocs={per_node}:ompthreads={threads}"
        if self.study.gpus:
            select += f":ngpus={per_node}"
        options = ["-l", f"select={select}", "-l", f"walltime={self.study.time}"]
        options += ["-l", "place=scatter:excl", "-o", str(run.log)]
        options += ["-v", "RECIPE,OPTIONS,LOCKSTEP_HOME,TRAINER"]
        return self.submit(
            "qsub",
            options,
            [str(HOME / "jobs/pbs.sh")],
            RECIPE=run.arguments[0],
            OPTIONS=shlex.join(run.arguments[1:]),
        )

    def is_alive(self, job: str) -> bool:
        done = call(["qstat", "-f", job])
        if done.returncode != 0:
            return not re.search("Unknown Job|has finished", done.stderr)
        return not re.search("job_state = [FC]", done.stdout)


LAUNCHERS: dict[str, Callable[[Study], Launcher]] = {"local": Local, "slurm": Slurm, "pbs": Pbs}
