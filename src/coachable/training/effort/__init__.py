"""What is chosen on validation cases: `adapting` fits the encoder to the data, and `best` also tries fine-tuning."""
