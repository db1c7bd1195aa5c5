"""Models, recipes, training, prediction and export."""
