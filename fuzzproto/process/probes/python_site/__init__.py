"""This folder goes on a target's PYTHONPATH, so it must hold no other module than sitecustomize."""
