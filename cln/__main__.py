"""`python -m cln` is the `cln` command."""

import sys

from cln.cli import main

if __name__ == "__main__":
    sys.exit(main())
