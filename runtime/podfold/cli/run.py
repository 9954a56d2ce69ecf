"""`podfold run`."""

import argparse
import os
import sys

from podfold.cli.manifest import Job, add_manifest_arguments, load_job
from podfold.local import local_run, run_locally
from podfold.protocol.pods import Outcome


def add_command(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    parser = commands.add_parser("run", help="run a job here, in processes")
    add_manifest_arguments(parser)
    parser.add_argument("--workers", type=int, metavar="N")
    parser.set_defaults(command=_run)


def _run(options: argparse.Namespace) -> int:
    return 0 if run_here(load_job(options), options.workers).succeeded else 1


def run_here(job: Job, workers: int | None) -> Outcome:
    """Run a job in processes, showing its progress and then its result."""
    run = local_run(job.name, job.spec, job.folder, workers or os.cpu_count() or 1)
    outcome = run_locally(run, lambda status: None)
    print(outcome.message, file=sys.stdout if outcome.succeeded else sys.stderr)
    for counter, value in (outcome.counters | outcome.user_counters).items():
        print(f"  {counter:<28}{value:>16,}")
    return outcome
