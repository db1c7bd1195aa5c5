"""A package for each format, with its reader, its writer and its editor."""
