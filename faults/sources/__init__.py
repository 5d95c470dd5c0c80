"""Where faults come from: the C signer's hash calls, the simulated SoC, or a glitched board."""
