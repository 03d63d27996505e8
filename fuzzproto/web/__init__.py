"""Serves a run's report to a browser on the same machine."""
