"""Oracles turn an observation into a failure. There is one file for each, and `registry` lists them."""
