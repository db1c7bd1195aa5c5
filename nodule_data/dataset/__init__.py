"""The data model, findings, box geometry, image loading and safe output."""
