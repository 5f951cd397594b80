"""Robustness: refits with rival modulators, and their verdicts."""
