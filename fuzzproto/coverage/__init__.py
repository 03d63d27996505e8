"""Which functions and lines of the target a corpus reaches. Each kind of build has a reader for its counters."""
