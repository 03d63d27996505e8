"""What must be calculated. These use only the public API, and register as a user's own plugin would."""
