"""The box losses, and the loss of the anchor head."""
