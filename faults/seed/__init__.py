"""The faults that give away SK.seed itself."""
