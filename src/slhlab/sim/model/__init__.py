"""A native model of the SoC that gives Verilator's samples, bit for bit, for several traces at once."""
