"""A whole evaluation: every check that applies, judged against what the design claims."""
