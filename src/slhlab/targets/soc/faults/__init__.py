"""Faults in the simulated SoC: in its flip-flops, RAM and instructions, and on its gates."""
