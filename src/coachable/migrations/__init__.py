"""One-way conversions of what earlier releases stored. Only this package knows an old format version."""
