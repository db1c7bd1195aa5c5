"""Change labels inside annotation files, and keep the rest of each file as it is."""
