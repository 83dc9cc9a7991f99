"""Metrics, and the record of questioning cases."""
