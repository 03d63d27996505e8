"""Work beside the loop, which gives each task a turn a few times a second."""
