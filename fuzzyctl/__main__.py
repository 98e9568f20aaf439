"""`python -m fuzzyctl` is `fuzzyctl`."""

from fuzzyctl.cli import main

if __name__ == "__main__":
    main()
