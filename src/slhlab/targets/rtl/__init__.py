"""A user's RTL, with the Python driver that works its ports."""
