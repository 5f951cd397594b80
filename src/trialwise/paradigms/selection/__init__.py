"""The probabilistic selection task, with the instructions of Doll et al. (2011)."""
