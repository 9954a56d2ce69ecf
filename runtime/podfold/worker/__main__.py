"""The worker's container."""

import os

from podfold.protocol.run import read_environment
from podfold.worker import work

if __name__ == "__main__":
    work(*read_environment(os.environ))
