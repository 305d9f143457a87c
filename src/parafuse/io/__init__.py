"""Audio, text files, tables and the file system."""
