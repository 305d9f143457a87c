"""Selecting the reader for a corpus source: a manifest, a directory, or a known corpus."""

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from parafuse.corpora import emodb, ravdess, simulated
from parafuse.corpora.cremad import read_cremad
from parafuse.corpora.datasets import write_dataset_manifest
from parafuse.corpora.directory import read_directory
from parafuse.corpora.iemocap import read_iemocap
from parafuse.corpora.jvnv import read_jvnv
from parafuse.corpora.labels import check_categorical, map_emotions, merge_linked_groups
from parafuse.corpora.manifest import read_manifest
from parafuse.corpora.nnime import read_nnime_dialogues, read_nnime_utterances
from parafuse.corpora.options import LAYOUT_OPTIONS, CorpusOptions
from parafuse.corpora.published import download_archive
from parafuse.errors import ErrorCollector, InputError, format_names, prefix_errors
from parafuse.runtime.cache import CORPORA_SECTION, get_cache_directory
from parafuse.samples import Corpus, Sample

READERS: dict[str, Callable[[Path, ErrorCollector, CorpusOptions], Corpus]] = {
    "cremad": read_cremad,
    "emodb": emodb.read_emodb,
    "iemocap": read_iemocap,
    "jvnv": read_jvnv,
    "nnime": read_nnime_dialogues,
    "nnime_utterances": read_nnime_utterances,
    "ravdess": ravdess.read_ravdess,
    "simulated": simulated.read_simulated,
}
DEFAULT_DIRECTORIES: dict[str, Callable[[], Path]] = {
    "emodb": lambda: download_archive(emodb.ARCHIVE),
    "ravdess": lambda: download_archive(ravdess.ARCHIVE),
    "simulated": simulated.get_default_directory,
}
GENERIC_STEMS = ("manifest", "metadata", "labels", "wav")  # the directory then names the corpus


def read_corpus(
    source: str,
    errors: ErrorCollector,
    options: CorpusOptions | None = None,
    labelled: bool = True,
) -> Corpus:
    """Return the valid samples of a corpus, with the emotion map applied.

    Args:
        source: The path of a manifest or a directory, `NAME` or `NAME:DIRECTORY`.
        errors: Collects the errors of single rows, files and annotations.
        options: By default, `CorpusOptions()`.
        labelled: Whether each sample must have an emotion.

    Raises:
        InputError: The corpus as a whole is invalid.
    """
    options = options or CorpusOptions()
    options.validate()
    corpus = _read_source(source, errors, options, labelled)
    with prefix_errors(source):
        corpus = merge_linked_groups(map_emotions(corpus, options.emotions))
        if labelled:
            heading = str(options.columns.get("emotion") or "")
            check_categorical(corpus.original_emotions, options.emotions, heading)
    kinds, name = options.build_vocabulary().kinds, get_corpus_name(source)
    samples = [replace(sample, kinds=kinds, corpus=name) for sample in corpus.samples]
    if options.events == "detected":
        samples = [*map(remove_annotations, samples)]
    return replace(corpus, samples=samples)


def convert_to_source(corpus: object) -> str:
    """Return the `source` by which `read_corpus` and a checkpoint refer to `corpus`.

    A string or a path is returned as a string. A pandas DataFrame or a Hugging Face dataset is
    written to the cache as a manifest, whose path depends on its content.

    Raises:
        InputError: `corpus` has another type, or cannot be converted.
    """
    if isinstance(corpus, str | os.PathLike):
        return os.fsdecode(corpus)
    return str(write_dataset_manifest(corpus))


def resolve_source(source: str) -> str:
    """Return `source` with an absolute path, so that it is valid in any working directory."""
    name, path = _parse_source(source)
    absolute_path = str(path.parent.resolve() / path.name) if path else ""
    return ":".join(filter(None, (name, absolute_path)))


def get_corpus_name(source: str) -> str:
    """Return a short name for `source`, without directories. It need not be unique."""
    name, path = _parse_source(source)
    if name or path is None:
        return name
    path = Path(os.path.normpath(path.absolute()))
    if path.is_dir():
        return path.name
    if path.parent == get_cache_directory().absolute() / CORPORA_SECTION:  # from convert_to_source
        return path.name.partition(".")[0]
    return path.parent.name if path.stem.lower() in GENERIC_STEMS else path.stem


def may_share_speakers(first_source: str, second_source: str) -> bool:
    """Return False for two different known corpora, in which equal names are different people."""
    names = [_parse_source(s)[0].partition("_")[0] for s in (first_source, second_source)]
    return not all(names) or names[0] == names[1]


def remove_annotations(sample: Sample) -> Sample:
    """Return `sample` with the events of all its clips unknown."""
    return replace(sample, clips=tuple(replace(c, events=None, kind=None) for c in sample.clips))


def _read_source(
    source: str, errors: ErrorCollector, options: CorpusOptions, labelled: bool
) -> Corpus:
    name, path = _parse_source(source)
    if name or path is None:
        if path is None and name not in DEFAULT_DIRECTORIES:
            raise InputError(f"{name} cannot be downloaded; name its directory: {name}:DIRECTORY")
        corpus = READERS[name](path or DEFAULT_DIRECTORIES[name](), errors, options)
        if ignored := [option for option in LAYOUT_OPTIONS if getattr(options, option)]:
            note = f"Options that do not apply to {name}: {', '.join(ignored)}."
            return replace(corpus, notes=[*corpus.notes, note])
        return corpus
    if not path.exists():
        raise InputError(
            f"{source}: no such manifest or directory. A known corpus is given as NAME or "
            f"NAME:DIRECTORY, where NAME is one of {format_names(READERS)}"
        )
    return (read_directory if path.is_dir() else read_manifest)(path, errors, options, labelled)


def _parse_source(source: str) -> tuple[str, Path | None]:
    """Return the name of the known corpus in `source`, or '', and its path, or None."""
    name, _, directory = source.partition(":")
    if name.lower() in READERS:
        return name.lower(), Path(directory).expanduser() if directory else None
    return "", Path(source).expanduser()
