"""Parquet files, pandas DataFrames and Hugging Face datasets as manifest tables.

Audio that is embedded in a cell is written to the cache, and the cell becomes its path.
"""

import hashlib
import io
import json
import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from parafuse.errors import InputError, format_names
from parafuse.io.filesystem import open_atomically
from parafuse.io.tables import Table
from parafuse.io.tables.reading import check_row_count
from parafuse.io.tables.records import BASE_DIRECTORY_KEY, build_table
from parafuse.io.tables.workbook import check_cell_count
from parafuse.io.text import check_file, check_size
from parafuse.runtime.cache import CORPORA_SECTION, get_cache_directory

MAX_PARQUET_BYTES = 20_000_000_000  # of a file, and of the audio that is extracted from it
MAX_ROW_GROUP_BYTES = 2_000_000_000  # uncompressed
BATCH_BYTES = 256_000_000
MAX_BATCH_ROWS = 1024
DATASET_BATCH_ROWS = 64
MAX_FILE_NAME_BYTES = 200

Record = dict[str, Any]


def get_embedded_directory() -> Path:
    """Return the cache directory for embedded audio, which holds `DIGEST/NAME` files."""
    return get_cache_directory().absolute() / CORPORA_SECTION / "embedded-00000001"


def load_parquet_table(path: Path) -> Table:
    """Load the Parquet file at `path`. Hugging Face's class indexes become their names.

    Raises:
        InputError: The file is not Parquet, or is larger than the limits.
    """
    import pyarrow  # type: ignore[import-untyped]  # slow to import
    from pyarrow import parquet

    check_file(path, MAX_PARQUET_BYTES)
    try:
        with path.open("rb") as stream, parquet.ParquetFile(stream) as file:
            batches = file.iter_batches(_select_batch_size(file.metadata), use_threads=False)
            return _build_dataset_table(_iterate_records(batches, file.schema_arrow.metadata))
    except (pyarrow.ArrowException, OSError, ValueError, OverflowError) as error:
        cause = " ".join(str(error).split())[:200]
        raise InputError(f"not a Parquet file, or a damaged one ({cause})") from None


def write_dataset_manifest(dataset: Any) -> Path:
    """Write `dataset` to the cache as a JSON manifest that is named by its content.

    Args:
        dataset: A pandas DataFrame, or a Hugging Face `Dataset` or `DatasetDict`. Its relative
            paths start from the working directory, which the manifest records.

    Returns:
        The manifest's absolute path.

    Raises:
        InputError: `dataset` has another type, is empty, or is larger than the limits.
    """
    table = _build_dataset_table(_iterate_dataset(dataset))
    if not table.records:
        raise InputError(f"the {type(dataset).__name__} has no rows")
    rows = [dict(zip(table.headings, cells, strict=False)) for cells in table.records.values()]
    content = json.dumps({BASE_DIRECTORY_KEY: str(Path.cwd()), "rows": rows}).encode()
    digest = hashlib.sha256(content).hexdigest()
    name = f"table-{digest[:8]}.{digest[8:32]}.json"
    return _store_file(get_cache_directory().absolute() / CORPORA_SECTION / name, content)


def _iterate_dataset(dataset: Any) -> Iterator[Record]:
    # A library that is not imported cannot have made `dataset`, and neither is a dependency.
    pandas, datasets = sys.modules.get("pandas"), sys.modules.get("datasets")
    if pandas and isinstance(dataset, pandas.DataFrame):
        yield from _iterate_frame(dataset)
    elif datasets and isinstance(dataset, datasets.Dataset | datasets.IterableDataset):
        metadata = dataset.features.arrow_schema.metadata if dataset.features else None
        yield from _iterate_records(dataset.with_format("arrow").iter(DATASET_BATCH_ROWS), metadata)
    elif datasets and isinstance(dataset, datasets.DatasetDict | datasets.IterableDatasetDict):
        for split, part in dataset.items():
            for record in _iterate_dataset(part):  # a lone split is named train by default
                yield record | {"split": str(split)} if len(dataset) > 1 else record
    else:
        raise InputError(
            "corpus must be a path, a name, a pandas DataFrame or a Hugging Face dataset, "
            f"got {type(dataset).__name__}"
        )


def _iterate_frame(frame: Any) -> Iterator[Record]:
    index_names = {name for name in frame.index.names if name is not None}
    if index_names - set(frame.columns) or frame.index.inferred_type == "string":
        frame = frame.reset_index(allow_duplicates=True)  # audformat: file, start and end
    if frame.columns.has_duplicates:
        names = format_names(map(str, frame.columns[frame.columns.duplicated()]))
        raise InputError(f"the DataFrame has more than one column named {names}")
    check_row_count(len(frame))
    for values in frame.astype(object).where(frame.notna(), None).itertuples(False, None):
        yield dict(zip(map(str, frame.columns), values, strict=True))


def _select_batch_size(metadata: Any) -> int:
    """Check a Parquet file's declared sizes, and return a row count that bounds memory use.

    With dictionary encoding, each row may expand to the size of its whole row group.
    """
    check_row_count(metadata.num_rows)
    check_cell_count(metadata.num_rows * metadata.num_columns)
    max_bytes = 1
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        chunks = list(map(group.column, range(group.num_columns)))
        size = sum(chunk.total_uncompressed_size for chunk in chunks)
        # Lists of repeated values take almost no space until they are decoded.
        size += 4 * sum(max(0, chunk.num_values - group.num_rows) for chunk in chunks)
        check_size(size, MAX_ROW_GROUP_BYTES)
        max_bytes = max(max_bytes, size)
    return max(1, min(MAX_BATCH_ROWS, BATCH_BYTES // max_bytes))


def _iterate_records(batches: Iterable[Any], metadata: Any) -> Iterator[Record]:
    """Yield the rows of Arrow `batches`, whose schema has `metadata`."""
    class_names = _parse_class_names(metadata)
    for batch in batches:
        for record in batch.to_pylist():
            for heading, names in class_names.items():
                if isinstance(index := record.get(heading), int):  # -1 is an unlabelled row
                    record[heading] = names[index] if 0 <= index < len(names) else None
            yield record


def _parse_class_names(metadata: Mapping[bytes, bytes] | None) -> dict[str, list[str]]:
    """Return the names of each `ClassLabel` column in the metadata that `datasets` writes."""
    try:
        features = json.loads((metadata or {})[b"huggingface"])["info"]["features"]
        return {
            heading: list(feature["names"])
            for heading, feature in features.items()
            if isinstance(feature, dict) and feature.get("_type") == "ClassLabel"
        }
    except LookupError, ValueError, TypeError, AttributeError, RecursionError:
        return {}


def _build_dataset_table(records: Iterable[Record]) -> Table:
    extractor = _AudioExtractor()
    converted = ({key: extractor.convert_cell(v) for key, v in row.items()} for row in records)
    table = build_table(enumerate(converted, start=1))
    # pandas stores an unnamed index under this heading.
    headings = ["" if h.startswith("__index_level_") else h for h in table.headings]
    return replace(table, headings=headings)


class _AudioExtractor:
    """Writes embedded audio to the cache, up to `MAX_PARQUET_BYTES` in total."""

    def __init__(self) -> None:
        self._directory, self._byte_count = get_embedded_directory(), 0

    def convert_cell(self, value: Any) -> object:
        """Return the path for a cell that holds audio, and any other `value` as plain data."""
        if isinstance(value, np.ndarray):
            return value.tolist()
        if not isinstance(value, dict) or value.keys().isdisjoint(("bytes", "array")):
            return value
        if isinstance(value.get("bytes"), bytes):
            content, suffix = value["bytes"], ""
        elif value.get("array") is not None and value.get("sampling_rate"):
            content, suffix = _encode_wav(value["array"], value["sampling_rate"]), ".wav"
        else:
            return value.get("path")
        self._byte_count += len(content)
        check_size(self._byte_count, MAX_PARQUET_BYTES)
        # Only the last component is used, so that the data cannot choose where a file is written.
        name = PureWindowsPath(str(value.get("path") or "")).name.lstrip(".")
        if not (name.isprintable() and 0 < len(name.encode()) <= MAX_FILE_NAME_BYTES):
            name = "audio"
        name = f"{PureWindowsPath(name).stem}{suffix}" if suffix else name
        digest = hashlib.sha256(content).hexdigest()[:32]
        return str(_store_file(self._directory / digest / name, content))


def _encode_wav(array: Any, sample_rate: Any) -> bytes:
    """Encode `array`, with shape (time,) or (channel, time), as a WAV file of 32-bit floats."""
    from scipy.io import wavfile

    try:
        signal = np.asarray(array)
        if signal.dtype.kind != "f" or signal.ndim not in (1, 2) or not 0 < sample_rate < 10**6:
            raise ValueError
        wavfile.write(stream := io.BytesIO(), int(sample_rate), signal.astype(np.float32).T)
    except ValueError, TypeError:
        raise InputError(
            "embedded audio must be floats of shape (time,) or (channel, time), with a "
            f"sampling_rate in hertz; got sampling_rate {sample_rate!r}"
        ) from None
    return stream.getvalue()


def _store_file(path: Path, content: bytes) -> Path:
    """Write `content` to `path`, whose name includes a digest of it, unless it is there."""
    try:
        if not (path.is_file() and path.stat().st_size == len(content)):
            with open_atomically(path) as file:
                file.write(content)
    except OSError as error:
        raise InputError(
            f"cannot write {path} ({error.strerror}); set PARAFUSE_CACHE to a writable directory"
        ) from None
    return path
