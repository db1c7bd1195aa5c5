"""Matching, metrics, causes of errors, comparison and the report."""
