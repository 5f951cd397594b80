"""The level `behavior`."""
