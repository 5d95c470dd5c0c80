"""The published figures beside ours, the lessons of the notebooks, and stored runs."""
