"""Wires the parts together: one function for each job."""
