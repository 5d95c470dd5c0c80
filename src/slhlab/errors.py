"""The errors that slhlab raises on purpose. Each message is one line that names the cause."""

from slhlab._advice import argument, for_the_reader, options_in


class SlhlabError(Exception):
    """Base of every expected failure. Options in its message are spelt for Python, in a note or in place."""

    def __init__(self, message: object) -> None:
        super().__init__(text := for_the_reader(str(message)))
        if spelt := [f"--{name} is {argument(name)}" for name in options_in(text)]:
            self.add_note(f"In Python, {' and '.join(spelt)}")


class InputError(SlhlabError, ValueError):
    """The user's arguments or files are wrong. The command exits with status 2."""


class ToolError(SlhlabError, RuntimeError):
    """A tool, target, instrument or disk failed. The command exits with status 3."""


class Unavailable(InputError):
    """A check needs something that this target or these traces cannot offer. A suite lists it as not run."""


class NothingToTest(Unavailable):
    """The target does nothing that this check looks at, so the check cannot keep it from passing."""
