"""From what users pass to checked rows that kernels can read."""
