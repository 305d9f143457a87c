import re
import subprocess
import sys

import numpy as np
import pytest

from parafuse.cli.main import main
from parafuse.runtime import cache
from parafuse.runtime.hashing import compute_digest

from helpers import write_text


def test_a_corrupt_entry_is_a_miss(empty_cache):
    cache.store_entry("section", "abc", np.arange(1000.0))
    np.testing.assert_array_equal(cache.load_entry("section", "abc"), np.arange(1000.0))
    (entry,) = empty_cache.rglob("*.npz")
    content = entry.read_bytes()
    for corrupt in (b"", content[:4000], content[:4000] + b"?" + content[4001:]):
        entry.write_bytes(corrupt)
        assert cache.load_entry("section", "abc") is None


def test_digest_depends_on_an_arrays_values_shape_and_dtype():
    zeros = np.zeros(4, dtype=np.int32)
    arrays = [zeros, zeros + 1, zeros.reshape(2, 2), zeros.astype(np.float32)]
    assert len({compute_digest(array) for array in arrays}) == 4
    assert compute_digest(zeros, {"a": 1, "b": 2}) == compute_digest(zeros.copy(), {"b": 2, "a": 1})


WRITER_SCRIPT = """
import itertools, numpy, sys
from parafuse.runtime import cache
for number in itertools.count():
    cache.store_entry("features", "ab" * 32, numpy.full(2_000_000, number))
    print(flush=True)
"""


def test_two_writers_and_a_kill_never_leave_a_partial_entry(empty_cache):
    command = [sys.executable, "-c", WRITER_SCRIPT]
    writers = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(2)]
    try:
        for writer in writers:
            for _ in range(10):
                writer.stdout.readline()
                assert np.ptp(cache.load_entry("features", "ab" * 32)) == 0
            writer.kill()
    finally:
        for writer in writers:
            writer.kill()
            writer.communicate()
    assert len(cache.load_entry("features", "ab" * 32)) == 2_000_000
    cache.clear_section("features")
    assert not [path for path in empty_cache.rglob("*") if path.is_file()]


def test_a_full_disk_logs_a_warning_and_keeps_the_old_entry(empty_cache, capsys):
    resource = pytest.importorskip("resource")
    cache.store_entry("features", "abc", np.arange(3))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (50_000_000, limits[1]))  # writes fail part-way
    try:
        cache.store_entry("features", "abc", np.zeros(7_000_000))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert cache.load_entry("features", "abc").tolist() == [0, 1, 2]
    assert len([path for path in empty_cache.rglob("*") if path.is_file()]) == 1
    assert "not being cached" in capsys.readouterr().err


def test_the_command_shows_and_clears_only_files_that_parafuse_created(empty_cache, capsys):
    cache.store_entry("features", compute_digest(1), np.zeros(250_000))
    download = write_text(empty_cache / "corpora/emodb-0123abcd/a.wav", "")
    user_files = [
        write_text(empty_cache / name, "") for name in ("features/ab/a.npz", "corpora/emodb/a")
    ]
    main(["cache"])
    assert re.search(r"features +feature vectors +1 +2\.0", capsys.readouterr().out)
    main(["cache", "--clear"])
    assert (cache.load_entry("features", compute_digest(1)), download.exists()) == (None, True)
    main(["cache", "--clear", "corpora"])
    assert [path.exists() for path in (download, *user_files)] == [False, True, True]
