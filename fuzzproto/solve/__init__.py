"""Concolic execution: trace a real case through the target with Triton, and negate the branches on its path."""
