"""Labels out to Labelme and back: suggestions, the merge, and the journal that writes to the sources."""
