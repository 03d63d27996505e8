"""Takes over a target that the supervisor has lent, and runs one of its threads a step at a time. For x86-64."""
