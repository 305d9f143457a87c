"""Comparing systems: cross-validation, statistics and reports."""
