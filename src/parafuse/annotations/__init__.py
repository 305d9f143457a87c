"""Reading and writing timed events. Each file format has one module."""

from parafuse.annotations.formats import read_events, write_events
from parafuse.annotations.vocabulary import Vocabulary

__all__ = ["Vocabulary", "read_events", "write_events"]
