"""Rating the cases of a split: all concepts of a case at once, without its label."""
