"""Runs and sessions as JSON and as text."""
