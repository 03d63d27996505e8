"""The kinds of feedback. Each says what is new in an observation: edges, blocks, or the states that replies show."""
