"""Labelled cases: reading, the schema, splits and checks."""
