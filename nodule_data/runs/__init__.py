"""The folder that `train` makes."""
