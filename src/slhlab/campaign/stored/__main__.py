"""python -m slhlab.campaign.stored RUN OUT.json"""

import argparse

from slhlab.errors import InputError
from slhlab.paper.stored import condense

if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        "python -m slhlab.campaign.stored",
        description="Boil a TVLA run down to one small file: its result, its command and the peaks of t.",
    )
    parser.add_argument("run", help="the --out folder of a finished `slhlab tvla`")
    parser.add_argument("out", help="the JSON file to write")
    arguments = parser.parse_args()
    try:
        print(condense(arguments.run, arguments.out).summary())
    except (InputError, OSError) as error:
        parser.exit(2, f"error: {error}\n")
