"""The kinds of feedback. Each says which features of a sighting no kept case has."""
