"""Inference with a model file on new audio, without torch."""
