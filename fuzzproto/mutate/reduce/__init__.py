"""Makes cases smaller while they keep an effect. Triage uses it on failures, and the corpus on what it keeps."""
