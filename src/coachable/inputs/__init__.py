"""The kinds of input: images, text, measurements and arrays."""
