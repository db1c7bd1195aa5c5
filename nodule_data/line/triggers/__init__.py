"""Which frames are plates."""
