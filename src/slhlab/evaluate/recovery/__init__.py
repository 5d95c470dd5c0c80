"""Key recovery: profiling a target, the attack, and its report."""
