"""The level `participant`."""
