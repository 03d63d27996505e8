"""Turns the definitions that a model brings, from construct or scapy, into trees of tokens."""
