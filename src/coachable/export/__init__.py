"""A model without PyTorch: its `graphs`, their `description`, and writing and checking them as `onnx`."""
