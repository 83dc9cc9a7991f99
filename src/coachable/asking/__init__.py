"""Answers and what they do: the state of a dialogue, policies, simulated experts, stopping, the `Case`."""
