"""Ways to see inside the target: AFL++'s map and fork server, breakpoints, and a library that watches its calls."""
