import importlib
import subprocess
import sys
import types

import pytest

from parafuse.config.instantiation import compute_spec_digest, is_importable_by_workers

from helpers import create_spec

SPEC = create_spec("user_child.Child")
FILES = {
    "user_child": "from user_base import Base\nclass Child(Base): pass",
    "user_base": "from user_constants import SCALE\nclass Base: offset = 1",
    "user_constants": "SCALE = 1",
}
CELL = """
import functools
SCALE, BANDS = 1, [2]
@functools.cache
def get_offset(): return 3
class Base:
    gain = 4
    def __call__(self, recording): return [SCALE * band + get_offset() for band in BANDS]
class Child(Base):
    def __init__(self, size=5): super().__init__()
    @property
    def width(self): return 6
"""


@pytest.fixture
def directory(tmp_path, monkeypatch):
    """A directory with `FILES` on the module search path."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr("parafuse.config.source_digest._snapshots", {})
    for name, source in FILES.items():
        (tmp_path / f"{name}.py").write_text(source)
    yield tmp_path
    for name in FILES:
        sys.modules.pop(name, None)


def compute_digest_in_new_process(directory, source="", class_path=SPEC["class_path"]):
    source += "\nfrom parafuse.config.instantiation import compute_spec_digest"
    source += f"\nprint(compute_spec_digest({create_spec(class_path)}))"
    command = [sys.executable, "-B", "-c", source]
    return subprocess.check_output(command, cwd=directory, text=True).strip()


@pytest.mark.parametrize("name", FILES)
def test_digest_describes_the_imported_source(directory, name):
    digest = compute_spec_digest(SPEC)
    assert compute_digest_in_new_process(directory) == digest
    assert is_importable_by_workers(SPEC)
    (directory / f"{name}.py").write_text(FILES[name] + "\nEDITED = True")
    assert compute_spec_digest(SPEC) == digest
    assert not is_importable_by_workers(SPEC)
    assert compute_digest_in_new_process(directory) != digest


def test_edit_before_the_first_digest_does_not_give_the_new_key(directory):
    importlib.import_module("user_child")
    (directory / "user_constants.py").write_text("SCALE = 2")
    assert compute_spec_digest(SPEC) != compute_digest_in_new_process(directory)


def test_each_reload_changes_the_digest(directory):
    digests = {compute_spec_digest(SPEC)}
    (directory / "user_constants.py").write_text("SCALE = 2")
    for name in reversed(FILES):
        importlib.reload(sys.modules[name])
        digests.add(compute_spec_digest(SPEC))
    assert len(digests) == 4


def test_digest_covers_notebook_code(monkeypatch):
    def run_cell(source):
        monkeypatch.setitem(sys.modules, "notebook", module := types.ModuleType("notebook"))
        exec(source, vars(module))
        return compute_spec_digest(create_spec("notebook.Child"))

    digest = run_cell(CELL)
    assert not is_importable_by_workers(create_spec("notebook.Child"))
    assert run_cell("unrelated = 1\n" + CELL) == digest
    for old, new in [*((str(number), "9") for number in range(1, 7)), ("* band", "/ band")]:
        assert run_cell(CELL.replace(old, new)) != digest, old


def test_digest_of_main_is_reproducible(tmp_path):
    first, second, edited = (
        compute_digest_in_new_process(tmp_path, source, "__main__.Child")
        for source in (CELL, CELL, CELL.replace("gain = 4", "gain = 9"))
    )
    assert first == second != edited


def test_digest_covers_arguments_and_library_versions(monkeypatch):
    tree = create_spec("sklearn.tree.DecisionTreeClassifier")
    digest = compute_spec_digest(tree)
    assert is_importable_by_workers(tree)
    assert compute_spec_digest(create_spec(tree["class_path"], max_depth=1)) != digest
    monkeypatch.setattr("sklearn.__version__", "0.1")
    assert compute_spec_digest(tree) != digest
