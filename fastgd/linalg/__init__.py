"""Passes over the rows, and the factorisations and direct solves that follow from them."""
