"""Concolic execution: `follow` a real case through the target with Triton, and `negate` the branches that it met."""
