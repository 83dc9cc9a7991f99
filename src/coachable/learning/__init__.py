"""What is fitted once the weights are fixed. It works for any model."""
