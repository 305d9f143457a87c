"""Parsing of configs, shipped presets and instantiation of class specs."""
