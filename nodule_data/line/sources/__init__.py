"""Where the line's pictures come from."""
