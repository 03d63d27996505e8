"""Flows to sessions: splits turns into messages, and messages into tokens, with no knowledge of the protocol."""
