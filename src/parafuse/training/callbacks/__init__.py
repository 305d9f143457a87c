"""The callbacks that the modules add to any Trainer, from the command line or from Python."""
