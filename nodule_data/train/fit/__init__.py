"""The training loop, and what happens before, between and after its steps."""
