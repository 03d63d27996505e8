"""Each strategy is a sequence of cases, any of which can be computed without the ones before it."""
