"""What runs in a worker process: the `loop`, the `tasks` beside it, and the `jobs` that wire the parts together."""
