"""Options and display. The work is done in `api`, which is imported late so that --help is instant."""
