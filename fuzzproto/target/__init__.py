"""Starts, watches and restarts the program under test. All that is particular to Linux is here."""
