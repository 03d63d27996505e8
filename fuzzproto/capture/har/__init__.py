"""HAR files, in which browsers and proxies save HTTP traffic, to flows."""
