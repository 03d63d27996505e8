"""Coverage and call probes: AFL++'s map and fork server, breakpoints, and a preloaded library that logs calls."""
