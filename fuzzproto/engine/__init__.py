"""The jobs that talk to a target, and the worker process in which each of them runs."""
