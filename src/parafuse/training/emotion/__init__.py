"""The DataModule and LightningModules of emotion recognition."""
