"""Torch-free inference, grading, the line log and the operator's station."""
