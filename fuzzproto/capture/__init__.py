"""Capture files to flows: frames, then IP packets, then TCP connections and UDP exchanges."""
