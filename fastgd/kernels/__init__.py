"""Compiled loops. They check no bounds: callers pass only checked data and scratch arrays of the stated shapes."""
