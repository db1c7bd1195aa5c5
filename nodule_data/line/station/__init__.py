"""The operator's window, in Qt."""
