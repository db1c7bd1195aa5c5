"""Review in the FiftyOne App, and the database behind it."""
