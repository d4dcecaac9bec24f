"""Files as people have them, read into polars frames of numbers and text."""
