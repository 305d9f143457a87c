"""Base learners: out-of-fold fitting, grid search and conversion to ONNX."""
