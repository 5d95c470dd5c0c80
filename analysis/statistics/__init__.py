"""The statistical tests, their thresholds and their verdicts."""
