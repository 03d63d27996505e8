"""Transactions, their outcomes, and the features that go with failure."""
