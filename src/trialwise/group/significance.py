"""The conventional levels that every test, threshold and interval uses."""

SIGNIFICANCE = 0.05  # two-sided
CONFIDENCE = 0.95
