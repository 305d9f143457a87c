"""Corpus readers. `registry.read_corpus` selects one for a source, and returns its samples."""
