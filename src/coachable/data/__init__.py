"""From users' files to cases: tables, inputs, labels, splits and the feature cache. No torch here."""
