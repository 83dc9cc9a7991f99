"""The kinds of input. `base` says what a kind does, `kinds` lists them, and each has a module."""
