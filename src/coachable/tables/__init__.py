"""Files and frames as columns of text."""
