"""Measures of a trained model: curves, concept quality, leakage and reliance."""
