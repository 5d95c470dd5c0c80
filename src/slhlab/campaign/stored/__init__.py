"""Results of campaigns that are too long to repeat in a notebook. They hold no traces."""

from slhlab.paper.stored import StoredRun, condense, load_stored, stored_names

__all__ = ["StoredRun", "condense", "load_stored", "stored_names"]
