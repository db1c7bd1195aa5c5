"""Commands that span several parts of the loop."""
