"""slhlab faults."""
