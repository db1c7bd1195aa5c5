"""A run as one file for the line."""
