"""The built-in models, a file for each family."""
