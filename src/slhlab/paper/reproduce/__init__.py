"""Sets each published figure beside ours. Every mark follows from the results, by the rule of its table."""
