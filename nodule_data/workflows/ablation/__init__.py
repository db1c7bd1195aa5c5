"""Grids of models, trained on equal terms and compared."""
