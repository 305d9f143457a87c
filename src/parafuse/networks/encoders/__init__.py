"""Frozen pretrained speech encoders, and the feature set that pools their layers."""

from parafuse.networks.encoders.feature_set import EncoderStatistics

__all__ = ["EncoderStatistics"]
