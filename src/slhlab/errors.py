"""The errors that slhlab raises on purpose. Each message is one line that names the cause."""

import re

# An option is the argument of the same name in Python, but for these.
_IN_PYTHON = {
    "force": "overwrite=True",
    "label-field": "load_labels(field=...)",
    "label-order": "load_labels(order=...)",
    "no-profile": "profiled=False",
}


class SlhlabError(Exception):
    """Base of every expected failure. If its message names options, a note spells them for Python."""

    def __init__(self, message: object) -> None:
        super().__init__(message)
        options = dict.fromkeys(re.findall(r"(?<= --)[a-z][a-z-]+", re.sub("`.*?`", "", str(message))))
        if spelt := [
            f"--{name} is {_IN_PYTHON.get(name, name.replace('-', '_') + '=...')}" for name in options
        ]:
            self.add_note(f"In Python, {' and '.join(spelt)}")


class InputError(SlhlabError, ValueError):
    """The user's arguments or files are wrong. The command exits with status 2."""


class ToolError(SlhlabError, RuntimeError):
    """A tool, target, instrument or disk failed. The command exits with status 3."""


class Unavailable(InputError):
    """A check needs something that this target or these traces cannot offer. A suite lists it as not run."""


class NothingToTest(Unavailable):
    """The target does nothing that this check looks at, so the check cannot keep it from passing."""
