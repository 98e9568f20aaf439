"""`python -m fuzzyctl.scenario` is `fuzzyctl run`."""

import sys

from fuzzyctl.cli import main

if __name__ == "__main__":
    main(["run", *sys.argv[1:]])
