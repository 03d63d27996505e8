"""Attaches to a target that the supervisor has launched untraced, and single-steps one of its threads. For x86-64."""
