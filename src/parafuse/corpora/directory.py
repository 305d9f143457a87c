"""Reading a directory: through the manifests in it, or with labels from the audio files' paths."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from parafuse.annotations.audacity import is_audacity
from parafuse.annotations.discovery import ANNOTATION_SUFFIXES, DETECTION_BYTES, AnnotationFinder
from parafuse.annotations.formats import find_table_header
from parafuse.corpora import cremad, emodb, iemocap, jvnv, nnime, ravdess
from parafuse.corpora.channel_column import count_channels
from parafuse.corpora.kaldi import RECORDINGS_FILE
from parafuse.corpora.labels import (
    SPLIT_NAMES,
    are_emotion_names,
    find_emotion_words,
    find_split_name,
    normalize_fold_name,
    normalize_spellings,
    normalize_split_name,
    split_words,
)
from parafuse.corpora.manifest import load_manifest_table, read_manifest
from parafuse.corpora.manifest_columns import get_header_columns
from parafuse.corpora.options import CorpusOptions
from parafuse.corpora.path_patterns import (
    LABEL_FIELDS,
    PathPattern,
    SpeakerPattern,
    infer_path_pattern,
)
from parafuse.errors import ErrorCollector, InputError, format_names, format_option, prefix_errors
from parafuse.io.filesystem import AUDIO_SUFFIXES, list_files
from parafuse.io.text import read_text
from parafuse.samples import Clip, Corpus, Sample, normalize_name

METADATA_FILES = ("metadata.csv", "metadata.jsonl", "metadata.parquet")  # Hugging Face audiofolder
TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".json", ".jsonl", ".parquet")
TIER_SUFFIXES = (".textgrid", ".eaf", ".rttm", ".svl")
DOCUMENT_SUFFIXES = (
    *TABLE_SUFFIXES, ".txt", ".md", ".rst", ".pdf", ".doc", ".docx", ".rtf", ".html", ".xml",
    ".yaml", ".yml", ".ini", ".cfg", ".log", ".py", ".sh", ".ipynb", ".jpg", ".jpeg", ".png",
    ".lab", ".srt", ".vtt", ".npy", ".npz", ".pt", ".pkl", ".m3u", ".bak",
)  # fmt: skip
# Words that distinguish classes of one emotion, as in very_happy and not_happy.
MODIFIERS = (
    "very", "slightly", "mild", "mildly", "strong", "strongly", "weak", "high", "low", "medium",
    "mid", "hot", "cold", "not", "non", "no", "more", "less", "extreme", "subtle", "intense",
)  # fmt: skip
GENERIC_WORDS = (
    "audio", "class", "clips", "data", "emotion", "files", "recordings", "samples", "speech", "wav",
    "wavs",
)  # fmt: skip
KNOWN_FILE_NAMES = {
    "cremad": cremad.FILE_NAME,
    "emodb": emodb.FILE_NAME,
    "iemocap": iemocap.UTTERANCE_NAME,
    "jvnv": jvnv.FILE_NAME,
    "nnime": nnime.FILE_NAME,
    "ravdess": ravdess.FILE_NAME,
}


def read_directory(
    directory: Path, errors: ErrorCollector, options: CorpusOptions, labelled: bool = True
) -> Corpus:
    """Return the valid samples in `directory`, and add each invalid file to `errors`.

    Kaldi files, `metadata.csv` and Parquet shards are read as manifests. Otherwise each audio file
    is a sample, labelled by `options.path_pattern` or by its top-level directory, with the events
    of the annotation file that has its name. With `labelled` false, no emotion is required.

    Raises:
        InputError: `directory` has no audio, or its layout does not tell the emotions.
    """
    files = list_files(directory)
    root = directory.absolute()
    audio_files = [path for path in files if path.suffix.lower() in AUDIO_SUFFIXES]
    if manifests := _find_manifests(files, bool(audio_files), options):
        corpus = _read_manifests(root, manifests, errors, options, labelled)
        if manifests[0].name in METADATA_FILES and not errors.messages:
            _check_listed(audio_files, corpus, manifests[0], errors)
        return corpus
    audio_files = sorted(audio_files + _probe_other_files(root, files, audio_files, errors))
    paths = {path: path.relative_to(root).as_posix() for path in audio_files}
    if not paths:
        raise InputError(f"{directory}: no audio files{_suggest_manifest(files)}")
    with prefix_errors(str(directory)):
        labeller = _PathLabeller(root, list(paths.values()), options, labelled, files)
    finder, reader = AnnotationFinder(options.encoding), options.build_annotation_reader()
    samples, used_files = [], set(paths)
    for path, relative_path in paths.items():
        with errors.collect(str(path)):
            annotation = finder.find_annotation(path) if options.events == "annotations" else None
            events = reader.read_events(annotation, path) if annotation else None
            used_files.add(annotation or path)
            samples.append(labeller.build_sample(relative_path, Clip(path, events=events)))
    unused_files = [path for path in files if path not in used_files]
    if options.events == "annotations":
        _check_orphaned_annotations(unused_files, audio_files, options.encoding, errors)
    notes = reader.get_notes()
    if unused_files:
        names = format_names((path.relative_to(root).as_posix() for path in unused_files), 5)
        notes.append(f"Files that are not read: {names}.")
    return Corpus(normalize_spellings(samples), notes)


def _find_manifests(files: list[Path], has_audio: bool, options: CorpusOptions) -> list[Path]:
    """Return the files that by convention describe the corpus, all of one kind."""
    kaldi_directories = {path.parent for path in files if path.name == RECORDINGS_FILE}
    if kaldi_directories:  # nested ones are shards of their parent, such as split4/1
        outermost = (d for d in kaldi_directories if kaldi_directories.isdisjoint(d.parents))
        return [directory / RECORDINGS_FILE for directory in sorted(outermost)]
    metadata_files = [path for path in files if path.name in METADATA_FILES]
    if metadata_files and has_audio and not options.columns:
        with prefix_errors(str(metadata_files[0])):  # it may describe speakers, and not clips
            headings = load_manifest_table(metadata_files[0], options).headings
        metadata_files *= "path" not in get_header_columns({}).find_missing(headings)
    if metadata_files or has_audio:
        return metadata_files
    return [path for path in files if path.suffix.lower() == ".parquet"]


def _read_manifests(
    root: Path,
    manifests: list[Path],
    errors: ErrorCollector,
    options: CorpusOptions,
    labelled: bool,
) -> Corpus:
    """Concatenate `manifests`. Each gets the split that its path names, if they differ in it."""
    names = [path.relative_to(root).as_posix() for path in manifests]
    splits = [_find_split_in_path(name) for name in names]
    if len(set(splits)) > 1 and "" in splits:
        raise InputError(
            f"{root}: {names[splits.index('')]} is in none of train, val, test, unlike "
            f"{names[splits.index(max(splits))]}; rename it, or name one manifest"
        )
    if len(set(splits)) == 1:
        splits = [""] * len(splits)
    corpora = [read_manifest(path, errors, options, labelled) for path in manifests]
    id_counts = Counter(sample.id for corpus in corpora for sample in corpus.samples)
    are_ids_unique = max(id_counts.values(), default=1) == 1
    samples = [
        replace(s, id=s.id if are_ids_unique else f"{name}:{s.id}", split=s.split or split)
        for name, split, corpus in zip(names, splits, corpora, strict=True)
        for s in corpus.samples
    ]
    for column in ("fold", "split", "group"):
        if len({bool(getattr(sample, column)) for sample in samples}) > 1:
            raise InputError(f"{root}: only some of {format_names(names, 4)} give a {column}")
    notes = dict.fromkeys(note for corpus in corpora for note in corpus.notes)
    return Corpus(normalize_spellings(samples), list(notes))


def _find_split_in_path(path: str) -> str:
    splits = {SPLIT_NAMES[word] for word in split_words(path) if word in SPLIT_NAMES}
    return splits.pop() if len(splits) == 1 else ""


def _check_listed(
    audio_files: list[Path], corpus: Corpus, manifest: Path, errors: ErrorCollector
) -> None:
    listed = {clip.path.resolve() for sample in corpus.samples for clip in sample.clips}
    if unlisted := [str(path) for path in audio_files if path.resolve() not in listed]:
        errors.messages.append(
            f"{manifest}: no row lists {format_names(unlisted, 3)}. To read only the listed "
            f"files, give {manifest.name} itself as the corpus"
        )


def _probe_other_files(
    root: Path, files: list[Path], audio_files: list[Path], errors: ErrorCollector
) -> list[Path]:
    """Return the audio files with an unknown suffix, and add other unknown files to `errors`.

    Documents, files named after an audio file, backups such as ELAN's `a.eaf.001`, and top-level
    files beside subdirectories of audio are not errors.
    """
    known_suffixes = {*AUDIO_SUFFIXES, *DOCUMENT_SUFFIXES, *ANNOTATION_SUFFIXES}
    stems = _list_stems(audio_files) | set(files)
    audio_directories = {path.parent for path in audio_files}
    found = []
    for path in files:
        if path.suffix.lower() in known_suffixes or path.with_suffix("") in stems:
            continue
        if count_channels(path):
            found.append(path)
        elif (path.parent != root or root in audio_directories) and not path.name.isupper():
            errors.messages.append(f"{path}: not an audio file; convert it, or move it away")
    return found


def _check_orphaned_annotations(
    unused_files: list[Path], audio_files: list[Path], encoding: str, errors: ErrorCollector
) -> None:
    """Add to `errors` the annotation files among `unused_files`, whose events would be lost."""
    stems = _list_stems(audio_files)
    audio_names = {stem.name for stem in stems}
    for path in unused_files:
        suffix = path.suffix.lower()
        if suffix not in ANNOTATION_SUFFIXES or path.with_suffix("") in stems:
            continue
        with errors.collect(str(path)):
            is_misplaced_table = suffix in (".csv", ".tsv", ".xlsx") and path.stem in audio_names
            if suffix in TIER_SUFFIXES or is_misplaced_table or _has_event_rows(path, encoding):
                raise InputError(
                    "no audio file beside it has its name. Move it beside its audio file, or "
                    "list it in a manifest's events column"
                )


def _has_event_rows(path: Path, encoding: str) -> bool:
    if path.suffix.lower() not in (".csv", ".tsv", ".txt"):
        return False
    with suppress(InputError):  # a README may have any encoding
        text = read_text(path, encoding)[:DETECTION_BYTES]
        return bool(find_table_header(text) or (is_audacity(text) and text.strip()))
    return False


def _list_stems(audio_files: list[Path]) -> set[Path]:
    """Return the paths that a sidecar of one of `audio_files` has without its own suffix."""
    return {*audio_files, *(path.with_suffix("") for path in audio_files)}


def _suggest_manifest(files: list[Path]) -> str:
    stems = _list_stems([path for path in files if path.suffix.lower() in AUDIO_SUFFIXES])
    tables = [
        str(path)
        for path in files
        if path.suffix.lower() in TABLE_SUFFIXES and path.with_suffix("") not in stems
    ]
    return f". If a table has the labels, name it: {format_names(tables, 4)}" if tables else ""


class _PathLabeller:
    """Labels audio files by their `paths`, which are relative to `root`.

    Raises:
        InputError: The emotions are to come from the directories, and may be something else.
    """

    def __init__(
        self,
        root: Path,
        paths: Sequence[str],
        options: CorpusOptions,
        labelled: bool,
        files: list[Path],
    ) -> None:
        self._paths, self._options, self._labelled = paths, options, labelled
        self._path_pattern = PathPattern(options.path_pattern)
        self._speaker_pattern = SpeakerPattern(options.speaker_pattern if labelled else "", paths)
        self._has_splits = all("/" in p and find_split_name(p.split("/")[0]) for p in paths)
        self._uses_directories = labelled and "emotion" not in self._path_pattern.fields
        if labelled and not any(self._path_pattern.match(path) is not None for path in paths):
            option = format_option("data.path_pattern", options.path_pattern)
            cause = f"{option} matches no audio file, such as {paths[0]}"
        else:
            cause = self._find_ambiguity() if self._uses_directories else ""
        if cause:
            raise InputError(f"{cause}. {self._suggest(root)}{_suggest_manifest(files)}")

    def build_sample(self, path: str, clip: Clip) -> Sample:
        """Return the sample of `clip`, whose file is at the relative `path`."""
        if not self._labelled:
            return Sample(path, (clip,))
        fields = self._path_pattern.extract_fields(path)
        if self._has_splits:
            fields.setdefault("split", path.split("/")[0])
        if self._uses_directories:
            directories = self._list_directories(path)
            if not directories or directories[0].lower() in SPLIT_NAMES:
                raise InputError("it is in no emotion's directory")
            fields["emotion"] = directories[0]
        return Sample(
            path,
            (clip,),
            emotion=fields["emotion"],
            speaker=fields.get("speaker")
            or self._speaker_pattern.find_speaker(path, fields["emotion"]),
            group=fields.get("group", ""),
            fold=normalize_fold_name(fields.get("fold")),
            split=normalize_split_name(fields["split"]) if "split" in fields else "",
            metadata={name: value for name, value in fields.items() if name not in LABEL_FIELDS},
        )

    def _list_directories(self, path: str) -> list[str]:
        return [name.strip() for name in path.split("/")[self._has_splits : -1]]

    def _find_ambiguity(self) -> str:
        """Return why the top-level directories cannot be taken for emotions, or ''."""
        directories = {path: self._list_directories(path) for path in self._paths}
        names = {normalize_name(parts[0]) for parts in directories.values() if parts}
        if not names:
            return "the audio files are not in one subdirectory for each emotion"
        listing = format_names((parts[0] for parts in directories.values() if parts), 4)
        if names <= {normalize_name(str(key)) for key in self._options.emotions}:
            return ""
        if _may_include_speakers(names):
            return f"the directory names ({listing}) may combine a speaker and an emotion"
        has_inner_splits = all(
            any(map(find_split_name, parts[1:])) for parts in directories.values()
        )
        if has_inner_splits and not self._has_splits and "split" not in self._path_pattern.fields:
            return f"the directories below {listing} name splits"
        if are_emotion_names(names) or self._are_speakers_elsewhere(directories):
            return ""
        return f"the top-level directories ({listing}) may be speakers and not emotions"

    def _are_speakers_elsewhere(self, directories: dict[str, list[str]]) -> bool:
        """Return whether most speakers that a pattern finds are in several directories."""
        if are_emotion_names(parts[1] for parts in directories.values() if len(parts) > 1):
            return False
        names_by_speaker = defaultdict(set)
        for path, parts in directories.items():
            with suppress(InputError):  # build_sample reports the file
                fields = self._path_pattern.extract_fields(path)
                speaker = fields.get("speaker") or self._speaker_pattern.find_speaker(path, "")
                if speaker and parts:
                    names_by_speaker[speaker].add(parts[0])
        return 2 * sum(len(names) > 1 for names in names_by_speaker.values()) > len(
            names_by_speaker
        )

    def _suggest(self, root: Path) -> str:
        stems = [Path(path).stem for path in self._paths]
        for name, file_name in KNOWN_FILE_NAMES.items():
            if 2 * sum(bool(file_name.fullmatch(stem)) for stem in stems) > len(stems):
                return f"The file names are those of a known corpus: use {name}:{root}"
        patterns = {}
        if inferred := infer_path_pattern(self._paths):
            patterns["To read the labels from the paths"] = inferred
        default = "{split}/" * self._has_splits + "{emotion}/**"
        if any(map(self._list_directories, self._paths)):
            patterns["If the top-level directories are emotions"] = default
        if not inferred:
            purpose = f"If file names such as {stems[0]} have the labels, adapt this example"
            patterns[purpose] = "{speaker}_{emotion}_*"
        return ". ".join(
            f"{purpose}: {format_option('data.path_pattern', pattern)}"
            for purpose, pattern in patterns.items()
        )


def _may_include_speakers(names: set[str]) -> bool:
    """Return whether the directory `names` may be a speaker and an emotion, as in `OAF_sad`.

    That is so if two of them differ in no emotion word or modifier, or if most of them have a
    word that is neither.
    """
    keys, unexplained_count = Counter[tuple[str, ...]](), 0
    for name in names:
        if emotions := find_emotion_words(name):
            words = [word for word in split_words(name) if word not in emotions]
            keys[*emotions, *(word for word in words if word in MODIFIERS)] += 1
            unexplained_count += any(
                word.isalpha() and word not in (*MODIFIERS, *GENERIC_WORDS) for word in words
            )
    return max(keys.values(), default=1) > 1 or 2 * unexplained_count > len(names)
