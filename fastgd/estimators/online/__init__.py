"""Learning from one batch after another, for `partial_fit`."""
