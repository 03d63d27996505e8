"""Playing against a server."""
