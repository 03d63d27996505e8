"""Generates trees of tokens from ABNF."""
