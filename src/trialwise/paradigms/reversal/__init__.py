"""Reversal learning, and the three-deck task of Hernaus et al. (2018)."""
