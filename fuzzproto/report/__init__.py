"""Runs and sessions as text, JSON, HTML, JUnit and SARIF, and the files that go with each finding."""
