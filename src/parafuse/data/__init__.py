"""What `check`, `fit` and `compare` all ask of a corpus."""
