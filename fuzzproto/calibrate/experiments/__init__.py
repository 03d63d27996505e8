"""Checks the guessed relations against the live target, and searches for those that it still misses."""
