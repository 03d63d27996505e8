"""Plays one case against a live target and says what happened, after learning how the target usually behaves."""
