"""The level `group`."""
