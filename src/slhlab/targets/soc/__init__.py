"""The built-in SoC: its sources, its firmware, and the driver of its mailbox."""
