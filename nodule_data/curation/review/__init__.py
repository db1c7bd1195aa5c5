"""Review in FiftyOne, and the round trip through Labelme."""
