"""`label`: from a folder of photographs to a labelled set, with a model that learns while the person works."""
