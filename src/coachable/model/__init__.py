"""A trained model, its folder, and where its data came from."""
