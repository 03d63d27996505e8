"""Other readings of a leg than the one that inference chose, likeliest first, for the target to decide among."""
