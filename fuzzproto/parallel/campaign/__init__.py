"""A team of different engines: its file, its jobs, the sharing of cases among them, and the passes over those."""
