"""A user's C signer, run on the lab's core."""
