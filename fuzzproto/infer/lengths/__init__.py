"""Finds the lengths inside binary data. Almost any byte could be one, so each reading is scored, roughly in bits."""
