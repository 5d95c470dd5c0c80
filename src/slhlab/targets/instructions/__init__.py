"""Faults in single instructions, for any target that runs on an instruction-set core."""
