"""What both kinds of scope double see of the board."""

import numpy as np

CLOCK_TREE = 150  # toggles' worth of current that every edge draws


def pulse(phase):
    """The current of one toggle, over the phase of its cycle from 0 to 1. It peaks at 1, a quarter in."""
    return np.exp(-np.square((phase - 0.25) / 0.18))


def rising_edges(trigger):
    return list(np.flatnonzero(np.diff(trigger.astype(int), prepend=0) == 1))


class Probe:
    """`mishaps` names what goes wrong with the coming captures, in turn; None is a good one."""

    hs2_hz = 0

    def __init__(self, board):
        self.board, board.scope = board, self
        self.armed = False
        self.noise = 0.0  # in toggles, where the pulse peaks
        self.mishaps, self.mishap = [], None
        self.captures = []  # the segments of each
        self.random = np.random.default_rng(1)

    def before_script(self):
        pass

    def hear(self, toggles, trigger):
        self.mishap = self.mishaps.pop(0) if self.mishaps else None
        if self.mishap == "missed trigger":
            trigger[: rising_edges(trigger)[0]] = True  # which hides the first edge
            trigger[: np.argmin(trigger)] = False
        if self.mishap == "stray trigger":
            trigger[40] = True
        if self.mishap == "spike":
            toggles[rising_edges(trigger)[-1] + 5] = 100_000
        self.sample(toggles, trigger)
