"""The data model, geometry, pixels and grades."""
