"""Waveforms as traces: readers of VCD and FST, and the count of their toggles in each clock cycle."""
