"""Turns failures into findings: one for each bug, and only once it has come back on a fresh target."""
