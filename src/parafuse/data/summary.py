"""Tables that count a corpus's samples by emotion and by speaker, and its events by kind."""

from collections import Counter, defaultdict

from parafuse.data.validation import ValidatedCorpus
from parafuse.io.text_tables import TextTable
from parafuse.samples import Sample, normalize_name

NamedSubsets = list[tuple[str, list[Sample]]]


def build_summary_tables(corpus: ValidatedCorpus) -> list[TextTable]:
    """Return the tables that `check` prints. The event table needs an annotated sample."""
    by_emotion = defaultdict(list)
    for sample in sorted(corpus.samples, key=lambda sample: normalize_name(sample.emotion)):
        by_emotion[sample.emotion].append(sample)
    subsets = [*by_emotion.items(), ("all", corpus.samples)]
    tables = [
        _build_emotion_table(subsets, corpus),
        _build_speaker_table(list(by_emotion), corpus.samples),
    ]
    if any(corpus.fingerprints[sample.id].events is not None for sample in corpus.samples):
        tables.append(_build_event_table(subsets, corpus))
    return tables


def _build_emotion_table(subsets: NamedSubsets, corpus: ValidatedCorpus) -> TextTable:
    rows = []
    for name, samples in subsets:
        fingerprints = [corpus.fingerprints[sample.id] for sample in samples]
        speakers = {sample.speaker for sample in samples} - {""}
        annotated_count = sum(fingerprint.events is not None for fingerprint in fingerprints)
        minutes = f"{sum(fingerprint.duration for fingerprint in fingerprints) / 60:.1f}"
        rows.append([name, str(len(samples)), str(len(speakers)), minutes, str(annotated_count)])
    return TextTable("By emotion", ["emotion", "samples", "speakers", "minutes", "annotated"], rows)


def _build_speaker_table(emotions: list[str], samples: list[Sample]) -> TextTable:
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for sample in samples:
        counts[sample.speaker or "(unknown)"][sample.emotion] += 1
    rows = [
        [speaker, *(str(counts[speaker][e]) for e in emotions), str(counts[speaker].total())]
        for speaker in sorted(counts)
    ]
    return TextTable("Samples by speaker", ["speaker", *emotions, "all"], rows)


def _build_event_table(subsets: NamedSubsets, corpus: ValidatedCorpus) -> TextTable:
    """Return the counterpart of the paper's Table 3. The last of `subsets` is the whole corpus."""
    counts = [
        Counter(e.kind for sample in samples for e in corpus.fingerprints[sample.id].events or ())
        for _, samples in subsets
    ]
    kinds = list(dict.fromkeys([*corpus.samples[0].kinds, *counts[-1]]))
    rows = [
        [name, *(str(count[kind]) for kind in kinds), str(count.total())]
        for (name, _), count in zip(subsets, counts, strict=True)
    ]
    return TextTable("Events (Table 3)", ["emotion", *kinds, "all"], rows)
