"""Refreshes a stored result, as the docstring of this package describes."""

import argparse
import sys

from slhlab._settings import choose
from slhlab.errors import InputError
from slhlab.paper.stored import condense
from slhlab.paper.stored.outputs import COMMANDS, store_output

if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m slhlab.paper.stored")
    parser.add_argument("source", help=f"a folder of `slhlab tvla`, or {' or '.join(COMMANDS)} from stdin")
    parser.add_argument("out", nargs="?", help="for a folder, the JSON file to write")
    arguments = parser.parse_args()
    try:
        if arguments.out:
            print(condense(arguments.source, arguments.out).summary())
        else:
            name = choose("stored output", arguments.source, COMMANDS)
            print(f"Stored {len(store_output(name, sys.stdin.buffer.read()).rows)} rows")
    except (InputError, OSError) as error:
        parser.exit(2, f"error: {error}\n")
