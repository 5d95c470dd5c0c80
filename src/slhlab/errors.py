"""The errors that slhlab raises on purpose. Each message is one line that names the cause."""


class SlhlabError(Exception):
    """Base of every expected failure."""


class InputError(SlhlabError, ValueError):
    """The user's arguments or files are wrong. The command exits with status 2."""


class ToolError(SlhlabError, RuntimeError):
    """A tool, target, instrument or disk failed. The command exits with status 3."""


class Unavailable(InputError):
    """A check needs something that this target or these traces cannot offer. A suite lists it as not run."""
