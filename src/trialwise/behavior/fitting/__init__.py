"""Fitters, which turn a model and trials into a posterior."""
