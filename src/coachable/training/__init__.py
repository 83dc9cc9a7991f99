"""Objectives and the loop that minimises them. Only `lightning_loop` imports Lightning."""
