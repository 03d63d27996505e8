"""Playing against a client."""
