"""The coordinator's container."""

import os
import socket
import sys
from pathlib import Path

import msgspec
from msgspec.structs import replace

from podfold.coordinator import Superseded, serve
from podfold.protocol.pods import Outcome
from podfold.protocol.run import COORDINATOR_PORT, read_environment

TERMINATION_LOG = Path("/dev/termination-log")
TERMINATION_BYTES = 4096


def termination_message(outcome: Outcome) -> bytes:
    """The outcome as JSON that Kubernetes will not cut short. The history has all of it."""
    while len(data := msgspec.json.encode(outcome)) > TERMINATION_BYTES:
        if len(outcome.message) > 1000:
            # A traceback says where at its start and what at its end.
            keep = len(outcome.message) * 2 // 5
            outcome = replace(
                outcome, message=f"{outcome.message[:keep]}...{outcome.message[-keep:]}"
            )
        elif outcome.user_counters:
            outcome = replace(outcome, user_counters=dict(list(outcome.user_counters.items())[:-1]))
        else:
            outcome = replace(outcome, message=outcome.message[:200], counters={})
    return data


def main() -> None:
    run, pod = read_environment(os.environ)
    family = socket.AF_INET6 if ":" in pod.ip else socket.AF_INET
    listener = socket.create_server(("", COORDINATOR_PORT), family=family, backlog=1024)
    try:
        outcome = serve(run, pod, listener)
    except Superseded as reason:
        sys.exit(str(reason))
    print(outcome.message)
    TERMINATION_LOG.write_bytes(termination_message(outcome))


if __name__ == "__main__":
    main()
