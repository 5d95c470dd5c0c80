"""Results of campaigns that are too long to repeat in a notebook. They hold no traces."""

from slhlab.paper.stored import load_stored

__all__ = ["load_stored"]
