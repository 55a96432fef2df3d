"""The same as `peerage evaluate`."""

import sys

from peerage.cli import main

if __name__ == "__main__":
    sys.exit(main(["evaluate", *sys.argv[1:]]))
