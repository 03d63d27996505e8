"""A target on another host: `server` runs there, and `client` stands in for the target here."""
