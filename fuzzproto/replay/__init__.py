"""Plays conversations. The player decides and does no I/O; the driver does the I/O and decides nothing."""
