"""What makes traces: a target's simulators, or a board and a scope."""
