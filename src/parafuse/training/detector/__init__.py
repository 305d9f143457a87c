"""The DataModule and LightningModule of the event detector."""
