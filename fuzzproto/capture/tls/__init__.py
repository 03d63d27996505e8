"""Decrypts the TLS and DTLS in a capture, with the secrets from a key log."""
