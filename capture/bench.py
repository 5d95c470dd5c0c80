"""The bench: a CW305 board, scopes and glitching. None of it has run on hardware; see docs/guide/bench.md."""

from slhlab.capture.instruments.settings import Bench

__all__ = ["Bench"]
