"""Channels: from samples, through features and base learners, to a network's inputs. No torch."""
