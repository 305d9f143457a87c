"""The options that select a corpus and divide it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from parafuse.corpora.options import CorpusOptions
from parafuse.samples import Sample

SplitProtocol = Literal["speakers", "folds", "random", "all"]


@dataclass(frozen=True)
class DataOptions(CorpusOptions):
    """`EmotionDataModule` documents each field."""

    corpus: str = ""
    protocol: SplitProtocol = "speakers"
    fold: str = ""
    allow_speaker_overlap: bool = False
    annotated_only: bool = False
    seed: int = 0

    @property
    def permits_speaker_overlap(self) -> bool:
        """Whether a test speaker may also be a training speaker."""
        return self.allow_speaker_overlap or self.protocol == "random"

    def select_split_column(self, samples: Sequence[Sample]) -> Literal["fold", "split"] | None:
        """Return the column that divides `samples`, or None if the protocol uses neither.

        A `split` column takes precedence unless folds are requested, so that a corpus's official
        test part is never trained on by default.
        """
        if self.protocol in ("random", "all"):
            return None
        uses_folds = self.fold or self.protocol == "folds" or not any(s.split for s in samples)
        return "fold" if uses_folds else "split"
