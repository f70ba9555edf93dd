"""`python -m ralfit.cli` is the `ralfit` command."""

import sys

from ralfit.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
