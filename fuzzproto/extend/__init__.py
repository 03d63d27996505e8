"""What a protocol model implements, and how installed ones are found."""
