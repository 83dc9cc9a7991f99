"""Choosing the backbone, the image size and whether to fine-tune: `candidates` run `trials` in a `race`."""
