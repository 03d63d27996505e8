"""Where the cases of a guided run come from, beside the plan."""
