"""The CW305 board, the scopes and the glitcher. None of this has run on hardware."""
