"""Self-describing formats, whose values carry their own types and sizes."""
