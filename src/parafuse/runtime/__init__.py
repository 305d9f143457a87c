"""The cache, hashing, parallel execution, logging and ONNX sessions."""
