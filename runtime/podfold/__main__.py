"""The `podfold` command, which is also `python -m podfold`."""

import gc
import os
import sys

_RUNS_JOBS_CODE = ("run", "check", "streaming")


def main() -> int:
    if len(sys.argv) > 1 and sys.argv[1] in _RUNS_JOBS_CODE and not _is_debugged():
        _fix_hash_seed()
    # Imports make many objects and no garbage. By default, looking through them again and again
    # takes a tenth of a short run.
    gc.set_threshold(100_000)
    from podfold import cli  # Only now, so that starting again repeats no import.

    code = cli.main()
    # Taking the modules apart is slow after a fork. Only a job's code could need that, to close
    # its files, and only a sample runs it in this process.
    is_sample = any(each.partition("=")[0] == "--sample" for each in sys.argv)
    if sys.argv[1:2] == ["run"] and not is_sample and not _is_debugged():
        os._exit(code)  # The command has flushed its output.
    return code


def _is_debugged() -> bool:
    """A debugger would lose its breakpoints, or its connection, if the process started again."""
    return "pdb" in sys.modules or "pydevd" in sys.modules


def _fix_hash_seed() -> None:
    """Start again with the seed that pods have, unless the user has chosen a number.

    The seed decides the order of a set of strings, and Python reads it only as it starts.
    """
    if os.environ.get("PYTHONHASHSEED", "") in ("", "random"):
        environment = os.environ | {"PYTHONHASHSEED": "0"}
        if sys.platform == "darwin":
            # A run's processes are forks. Without this, macOS ends one that loads a system
            # framework, as looking up the proxy settings does.
            environment["OBJC_DISABLE_INITIALIZE_FORK_SAFETY"] = "YES"
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], environment)


if __name__ == "__main__":
    sys.exit(main())
