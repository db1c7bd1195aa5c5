"""Detectors as backbone, neck and head. `table.py` names them."""
