"""Functions to minimise: a linear model's objective, and its reparametrisations."""
