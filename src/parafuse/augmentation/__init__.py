"""Random changes to training audio. Importing this package does not import SciPy.

The modules `effects` and `voice` have each effect as a function with explicit parameters.
"""

from parafuse.augmentation.policy import Augmentation

__all__ = ["Augmentation"]
