"""The checks, and suites of them."""
