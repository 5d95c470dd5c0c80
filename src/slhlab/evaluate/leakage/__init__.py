"""Leakage tests: the statistics of each kind, the controls, and the causes of leaks."""
