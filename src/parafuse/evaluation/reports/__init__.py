"""The output files of `compare`."""
