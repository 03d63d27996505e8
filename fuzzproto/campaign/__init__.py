"""Many engines on many machines: a `manager` gives each a `seat` on the Dask `cluster`, and keeps the one log."""
