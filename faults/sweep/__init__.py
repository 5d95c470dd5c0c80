"""Fault sweeps: many injections, in parallel and resumable, with a CSV file and a report."""
