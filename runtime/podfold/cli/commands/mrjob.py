"""Run an mrjob job unchanged: write `podfold mrjob` instead of `python`.

The command accepts mrjob's arguments and the job's own. It runs every step, and prints the result
unless you pass --output-dir. The flags below can appear anywhere before a `--`.

With --cluster, local input files are first copied to --cloud-tmp-dir, or by default to a folder
next to --output-dir.

examples:
  podfold mrjob word_count.py books/*.txt > counts
  podfold mrjob word_count.py s3://demo/books/ --output-dir s3://demo/counts/ --cluster
  podfold mrjob word_count.py --help
"""

import argparse
import importlib.util
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from podfold.cli import exits
from podfold.cli.commands.run import add_run_arguments, run_with_progress
from podfold.cli.display.follow import follow
from podfold.cli.display.terminal import say, warn
from podfold.cli.flags import address_of
from podfold.client.manifest import LoadedJob
from podfold.client.mrjob.sites import MrjobSite
from podfold.client.submit import split_local_files, submit_job
from podfold.client.summary import Summary
from podfold.code.archive import files_of
from podfold.errors import JobError, NotFound
from podfold.extras import missing_extra
from podfold.spec.hadoop.wording import with_flags


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "podfold mrjob job.py [ARGUMENT ...] [--cluster]"
    parser.add_argument(
        "words",
        nargs=argparse.PARSER,
        metavar="job.py",
        help="the job's script, followed by its arguments",
    )
    _add_own_flags(parser)


def _add_own_flags(parser: argparse.ArgumentParser) -> None:
    """None has a short form, since mrjob and its jobs use those."""
    parser.add_argument("--cluster", action="store_true", help="run the job on the cluster")
    parser.add_argument("--image", help="with --cluster, an image that has the job's packages")
    for flag in ("--kubeconfig", "--context", "--namespace"):
        parser.add_argument(flag, help="the same as in kubectl")
    add_run_arguments(parser)


def execute(options: argparse.Namespace) -> int:
    script, *words = options.words
    end = words.index("--") if "--" in words else len(words)
    own = argparse.ArgumentParser("podfold mrjob", add_help=False, allow_abbrev=False)
    _add_own_flags(own)
    arguments = own.parse_known_args(words[:end], options)[1] + words[end + 1 :]
    if not Path(script).is_file():
        raise NotFound(f"there is no file {script}; name the job's Python file first")
    if importlib.util.find_spec("mrjob") is None:
        raise JobError(missing_extra("this command", "mrjob"))
    from podfold.client.mrjob.script import run_script

    cluster = address_of(options) if options.cluster else None
    site = MrjobSite(partial(_run_step, options), cluster, warn)
    run_script(Path(script).absolute(), arguments, site)
    return exits.DONE


def _run_step(options: argparse.Namespace, job: LoadedJob) -> Summary:
    if options.cluster:
        job, shipped = split_local_files(job._replace(spec=replace(job.spec, image=options.image)))
        sources = [str(path) for path in shipped.values() if path.suffix == ".py"]
        files = files_of(replace(job.spec, streaming=None, code="", include=sources), job.folder)
        submission = submit_job(job, files | shipped, address_of(options), again=True, warn=warn)
        summary = follow(submission.cluster, submission.job)
    else:
        summary = run_with_progress(job, options.workers)
    if summary.phase != "Succeeded":
        say(f"podfold: {with_flags(summary.message).replace('-output', '--output-dir')}")
    return summary
