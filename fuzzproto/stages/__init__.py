"""Stages yield cases and are told what those did. `registry` lists them, and `scheduler` gives them turns."""
