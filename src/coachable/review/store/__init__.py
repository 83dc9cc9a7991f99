"""The durable record of cases and answers."""
