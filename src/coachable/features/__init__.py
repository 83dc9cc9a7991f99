"""From inputs to features, the costly half of a model."""
