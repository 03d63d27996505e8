"""Finds the parts of messages that are encoded, compressed or stuffed."""
