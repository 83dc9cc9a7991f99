"""Plumbing that knows nothing of models: notices, files, text, spelling and limits."""
