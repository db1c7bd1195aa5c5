"""Fitting the picture check: sound pictures are spoiled on purpose, and two small networks learn to tell."""
