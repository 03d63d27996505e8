"""One job for each thing that can be done with a target. Each is sent to a worker process, and runs there."""
