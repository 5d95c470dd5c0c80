"""COMMAND --json | python -m slhlab.paper.stored.outputs NAME"""

import argparse
import sys

from slhlab.errors import InputError
from slhlab.paper.stored.outputs import COMMANDS, store_output

if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        "python -m slhlab.paper.stored.outputs",
        description="Replace a stored output with standard input, which comes from "
        + " or ".join(f"`{command}`" for command in COMMANDS.values()),
    )
    parser.add_argument("name", choices=COMMANDS)
    name = parser.parse_args().name
    try:
        print(f"Stored {len(store_output(name, sys.stdin.buffer.read()).rows)} rows")
    except (InputError, OSError) as error:
        parser.exit(2, f"error: {error}\n")
