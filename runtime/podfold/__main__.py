"""`python -m podfold` is the `podfold` command."""

import sys

from podfold.cli import main

if __name__ == "__main__":
    sys.exit(main())
