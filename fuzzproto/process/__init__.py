"""Starts, watches and restarts the program under test, also through an agent. All that needs Linux is here."""
