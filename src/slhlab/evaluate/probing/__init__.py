"""The robust probing test."""
