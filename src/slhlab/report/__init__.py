"""Results, and their rendering as HTML, JSON and text."""
