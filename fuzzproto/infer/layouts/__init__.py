"""Turns a model's layouts, which are message definitions for construct or scapy, into trees of tokens."""
