"""Example captures, recorded on loopback by tools/record_captures.py."""
