"""Models of behaviour, from a table of trials to parameters and trial-wise signals."""
