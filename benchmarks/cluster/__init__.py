"""Scans and small tasks on a local Dask cluster, and what they imply for a large one."""
