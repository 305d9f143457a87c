"""Digests of the code that was imported for a user's or a library's class, for cache keys.

A file can be edited after its import, so each module's digest is recorded once. Code without a
file, as in a notebook, is identified by its bytecode and by the values that it refers to.
parafuse's own code is identified by version constants, and contributes only its names.
"""

import ast
import dis
import hashlib
import importlib.util
import inspect
import sys
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from parafuse.runtime.hashing import compute_digest, compute_file_digest

LIBRARY_DIRECTORIES = {"site-packages", "dist-packages"}
START_TIME = time.time()


@dataclass(frozen=True)
class _ModuleSnapshot:
    """A module's source as it was imported.

    Attributes:
        import_spec: The module's `__spec__`, which a reload replaces.
        digest: Of the file; a random string if the imported source is unknown.
        imports: The names of the user's modules that it imports at the top level.
    """

    import_spec: object
    path: Path
    digest: str
    imports: list[str]


_snapshots: dict[str, _ModuleSnapshot] = {}


def compute_source_digest(definition: Any) -> str:
    """Return a digest of the imported code of `definition`, a class or a function.

    It covers base classes, the user's modules that these import, and libraries' versions.
    """
    source = _SourceDescription(definition)
    digests = {name: snapshot.digest for name, snapshot in source.snapshots.items()}
    return compute_digest(source.description, digests)


def is_source_on_disk(definition: Any) -> bool:
    """Return whether another process would import the code of `definition` that this one has."""
    source = _SourceDescription(definition)
    return not source.has_bytecode and all(
        snapshot.path.is_file() and compute_file_digest(snapshot.path) == snapshot.digest
        for snapshot in source.snapshots.values()
    )


@contextmanager
def record_imports() -> Iterator[None]:
    """Record the source of the user's modules that the block imports, before it can be edited."""
    previous_names = set(sys.modules)
    yield
    for name in sys.modules.keys() - previous_names:
        if _is_user_module(name):
            _get_snapshot(name, is_fresh_import=True)


def _get_module_path(name: str) -> Path | None:
    file = getattr(sys.modules.get(name), "__dict__", {}).get("__file__")
    return Path(file) if file else None


def _is_own_or_standard(package: str) -> bool:
    return package == "parafuse" or package in sys.stdlib_module_names


def _is_user_module(name: str) -> bool:
    if _is_own_or_standard(package := name.partition(".")[0]):
        return False
    path = _get_module_path(package) or _get_module_path(name)
    return name == "__main__" or path is None or LIBRARY_DIRECTORIES.isdisjoint(path.parts)


def _get_snapshot(name: str, is_fresh_import: bool = False) -> _ModuleSnapshot | None:
    """Return the snapshot of the imported module `name`; None if it has no file."""
    path, previous = _get_module_path(name), _snapshots.get(name)
    import_spec = getattr(sys.modules.get(name), "__spec__", None)
    if previous and previous.import_spec is import_spec and previous.path == path:
        return previous
    if path is None or not path.is_file():
        return None
    source, status = path.read_bytes(), path.stat()
    may_be_edited = START_TIME <= max(status.st_mtime, status.st_ctime) <= time.time()
    # After a reload, other modules can still hold objects of the previous source.
    is_unknown = previous is not None or (may_be_edited and not is_fresh_import)
    digest = uuid.uuid4().hex if is_unknown else hashlib.sha256(source).hexdigest()
    imports = _find_imports(source, sys.modules[name]) if _is_user_module(name) else []
    user_imports = [other for other in imports if other in sys.modules and _is_user_module(other)]
    _snapshots[name] = _ModuleSnapshot(import_spec, path, digest, user_imports)
    return _snapshots[name]


def _find_imports(source: bytes, module: ModuleType) -> list[str]:
    """Return the absolute names in the top-level import statements of `module`'s `source`."""
    names: list[str] = []
    try:
        for node in ast.parse(source).body:
            if isinstance(node, ast.Import):
                names += [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                relative_name = "." * node.level + (node.module or "")
                parent = importlib.util.resolve_name(relative_name, module.__package__)
                names += [parent, *(f"{parent}.{alias.name}" for alias in node.names)]
    except SyntaxError, ImportError:  # an extension module, or a file that is being edited
        pass
    return names


class _SourceDescription:
    """Everything that determines the behaviour of `definition`.

    Attributes:
        description: A JSON value with names, library versions and bytecode.
        snapshots: The modules involved, by name.
        has_bytecode: Whether any of the code cannot be imported from a file.
    """

    def __init__(self, definition: Any) -> None:
        self.snapshots: dict[str, _ModuleSnapshot] = {}
        self.has_bytecode = False
        self._visited: dict[int, tuple[int, object]] = {}  # holds each value, so ids stay unique
        self.description = self._describe(definition)

    def _describe(self, value: Any) -> object:
        if isinstance(value, str | bytes | int | float | complex | None):
            return repr(value)
        if isinstance(value, set | frozenset):
            return sorted(map(repr, value))
        if id(value) in self._visited:
            return self._visited[id(value)][0]
        self._visited[id(value)] = len(self._visited), value
        match value:
            case type() | FunctionType():
                return self._describe_definition(value)
            case ModuleType():
                return self._describe_module(value.__name__)
            case CodeType():
                constants = self._describe(value.co_consts)
                return [value.co_code.hex(), value.co_names, value.co_varnames, constants]
            case list() | tuple():
                return self._describe_all(value)
            case dict():
                return self._describe_all(value.items())
            case np.ndarray():
                return compute_digest(value)
            case property():
                return self._describe(value.fget)
            case cached_property():
                return self._describe(value.func)
            case partial():
                return self._describe_all([value.func, value.args, value.keywords])
        return self._describe_object(value)

    def _describe_all(self, values: Iterable[object]) -> list[object]:
        return [self._describe(value) for value in values]

    def _describe_object(self, value: object) -> object:
        """A `repr` that contains an address only limits the cached results to this process."""
        if inspect.ismethod(value):
            return self._describe_all([value.__func__, value.__self__])
        if wrapped := getattr(value, "__wrapped__", None):  # staticmethod, lru_cache and the like
            return self._describe(wrapped)
        if _is_user_module(type(value).__module__) and hasattr(value, "__dict__"):
            return self._describe_all([type(value), vars(value)])
        return repr(value)

    def _describe_definition(self, definition: type | FunctionType) -> object:
        module = definition.__module__ or ""
        bases = definition.__bases__ if isinstance(definition, type) else ()
        description = [definition.__qualname__, self._describe_module(module)]
        description += self._describe_all(bases)
        if _is_user_module(module) and not _is_importable(definition):
            self.has_bytecode = True
            is_class = isinstance(definition, type)
            description += self._describe_all(
                _get_members(definition) if is_class else _get_references(definition)
            )
        return description

    def _describe_module(self, name: str) -> object:
        if _is_own_or_standard(package := name.partition(".")[0]):
            return name
        pending = [name]
        while pending:
            if (other := pending.pop()) not in self.snapshots and (found := _get_snapshot(other)):
                self.snapshots[other] = found
                pending += found.imports
        return [name, str(getattr(sys.modules.get(package), "__version__", None))]


def _is_importable(definition: Any) -> bool:
    """Return whether `definition` is what its module's file defines under its qualified name."""
    value: object = sys.modules.get(definition.__module__)
    for name in definition.__qualname__.split("."):
        value = getattr(value, name, None)
    has_file = definition.__module__ != "__main__" and _get_module_path(definition.__module__)
    return bool(has_file) and value is definition


def _get_members(cls: Any) -> list[object]:
    """Return the attributes of `cls`, without the metadata that Python adds, some of it lazily."""
    return [
        (name, value)
        for name, value in vars(cls).items()
        if not name.startswith(("__annotat", "_abc_"))
        and (callable(value) or not name.startswith("__"))
    ]


def _get_references(function: Any) -> list[object]:
    """Return the code of `function`, its defaults, and the variables that it reads."""
    global_names = dict.fromkeys(_find_names(function.__code__))
    variables = [function.__globals__.get(name) for name in global_names]
    closure = inspect.getclosurevars(function).nonlocals
    return [function.__code__, function.__defaults__, function.__kwdefaults__, closure, variables]


def _find_names(code: CodeType) -> Iterator[str]:
    """Yield the global names that `code` and its nested functions read."""
    yield from (op.argval for op in dis.get_instructions(code) if op.opname == "LOAD_GLOBAL")
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _find_names(constant)
