"""The conventional levels that every test, threshold and interval uses."""

SIGNIFICANCE = 0.05  # two-sided
CONFIDENCE = 0.95
UPPER_QUANTILE = (1 + CONFIDENCE) / 2  # where a two-sided confidence interval ends
