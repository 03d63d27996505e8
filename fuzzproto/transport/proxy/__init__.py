"""A relay between a real client and its server that reports what passes. TLS ends here, on both sides."""
