"""A model without PyTorch: `graphs` and a `description`, written as `onnx`, run by a `client`, with a `check`."""
