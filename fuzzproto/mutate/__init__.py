"""Makes cases. A heuristic says what can go wrong at one place; a strategy says which to try next."""
