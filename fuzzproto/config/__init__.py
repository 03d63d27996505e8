"""Every setting, declared once. The command line, the API, the campaign file and the database derive from it."""
