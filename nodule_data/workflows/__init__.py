"""Commands that span several stages of the loop."""
