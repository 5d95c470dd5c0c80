"""A device of the user's own, behind a link of their own."""
