"""Splits that no image leaks across."""
