"""The scratch layer of --sandbox, and the markers in it."""
