"""The player and its scripts. They decide what to send and what to wait for, and do no I/O."""
