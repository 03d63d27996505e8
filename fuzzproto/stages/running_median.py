"""An estimate of the median of durations that keeps no history."""

_STEP = 1.1


def running_median(so_far: float, seconds: float) -> float:
    """It moves one step toward each new value, so that an outlier counts no more than any other."""
    return so_far * _STEP if seconds > so_far else so_far / _STEP
