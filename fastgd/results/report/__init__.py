"""A fit in words and tables. Only `frame` needs pandas."""
