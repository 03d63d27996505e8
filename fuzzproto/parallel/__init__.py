"""One `coordinator` runs a `team` of workers on a back end: `local` processes, or a Dask cluster for a `campaign`."""
