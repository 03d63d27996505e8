"""Feedback and evolution: `senses` say what is new, the corpus keeps it, and `sources` make cases from it."""
