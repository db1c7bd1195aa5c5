"""Audit, split, expand and tile datasets."""
