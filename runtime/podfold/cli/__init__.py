"""The `podfold` command."""

import argparse
import sys

from podfold.cli import run
from podfold.errors import JobError


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="podfold", description="MapReduce for Kubernetes.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    run.add_command(commands)
    options = parser.parse_args(arguments)
    try:
        return int(options.command(options))
    except JobError as error:
        print(f"podfold: {error}", file=sys.stderr)
        return 1
