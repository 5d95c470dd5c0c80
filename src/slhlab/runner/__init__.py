"""Shards, workers, budgets and checkpoints. Nothing here knows of cryptography."""
