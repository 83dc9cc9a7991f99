"""Which concept is missing: directions in the features that tell about the target what the concepts do not."""
