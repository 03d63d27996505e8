"""Finds the flows that belong together, and makes one session of them.

Two things tie flows: a port that one announces for another (`ports`), and a value that one is given and another uses
(`values`). `groups` follows these ties, and `join` puts the legs of a group into one order.
"""
