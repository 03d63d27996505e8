"""Plays the clean sessions and small experiments against the live target, and returns what it has learned."""
