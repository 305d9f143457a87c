"""Instantiation of the objects that a config specifies by `class_path` and `init_args`.

A spec remains plain data, so that it can be part of a cache key or a checkpoint.
"""

import difflib
import inspect
import pkgutil
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from parafuse.config.source_digest import compute_source_digest, is_source_on_disk, record_imports
from parafuse.errors import InputError, format_names
from parafuse.runtime.hashing import compute_digest

if TYPE_CHECKING:
    Spec = dict[str, Any]
else:
    Spec = dict  # jsonargparse would instantiate the class paths inside an `Any`

SPEC_KEYS = ("class_path", "init_args", "dict_kwargs")


def instantiate(spec: Spec) -> Any:
    """Return an instance of `spec`'s class. Specs among its arguments are instantiated too.

    `init_args` are validated against the class's signature, and `dict_kwargs` are not.

    Raises:
        InputError: A key is unknown, or the class cannot be imported or constructed.
    """
    reject_unknown_keys(spec, SPEC_KEYS)
    cls = import_class(spec.get("class_path"))
    init_args = _instantiate_arguments(spec, "init_args")
    dict_kwargs = _instantiate_arguments(spec, "dict_kwargs")
    reject_unknown_keys(init_args, _get_parameter_names(cls))
    try:
        return cls(**init_args, **dict_kwargs)
    except (TypeError, ValueError) as error:
        raise InputError(f"cannot construct {spec['class_path']}: {error}") from None


def import_class(path: object) -> type:
    """Return the class with the dotted name `path`.

    Raises:
        InputError: `path` is not a string, cannot be imported, or is not a class.
    """
    if not isinstance(path, str):
        raise InputError(f"class_path is missing: expected a dotted name, got {path!r}")
    try:
        with record_imports():
            cls = pkgutil.resolve_name(path)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"cannot import {path}: {error}") from None
    if not isinstance(cls, type):
        raise InputError(f"{path} is not a class")
    return cls


def compute_spec_digest(spec: Spec) -> str:
    """Return a digest of `spec`, and of the imported source of every class that it names."""
    classes = map(import_class, find_class_paths(spec))
    return compute_digest(spec, [compute_source_digest(cls) for cls in classes])


def is_importable_by_workers(spec: Spec) -> bool:
    """Return whether a worker process would instantiate `spec` from the same code as this one.

    It would not for a class of a notebook or of `__main__`, or one edited since its import.
    """
    return all(is_source_on_disk(import_class(path)) for path in find_class_paths(spec))


def find_class_paths(value: object) -> Iterator[str]:
    """Yield every `class_path` in the nested dicts and lists of `value`."""
    return (spec["class_path"] for spec in find_specs(value))


def find_specs(value: object) -> Iterator[Spec]:
    """Yield every spec in the nested dicts and lists of `value`, outer ones first."""
    if isinstance(value, dict):
        if "class_path" in value:
            yield value
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from find_specs(item)


def reject_unknown_keys(keys: Iterable[str], known: Iterable[str]) -> None:
    """Raise InputError for the first of `keys` that is not in `known`, with the closest match."""
    known_keys = list(known)
    for key in keys:
        if key in known_keys:
            continue
        if matches := difflib.get_close_matches(str(key), known_keys, n=1):
            raise InputError(f"unknown key {key!r}; did you mean {matches[0]!r}?")
        raise InputError(f"unknown key {key!r}; known: {format_names(known_keys) or 'none'}")


def _instantiate_arguments(spec: Spec, key: str) -> dict[str, Any]:
    arguments = spec.get(key) or {}
    if not isinstance(arguments, dict):
        raise InputError(f"{key} must map names to values, got {arguments!r}")
    return {name: _instantiate_nested(value) for name, value in arguments.items()}


def _instantiate_nested(value: object) -> object:
    if isinstance(value, dict) and "class_path" in value:
        return instantiate(value)
    if isinstance(value, list):
        return [_instantiate_nested(item) for item in value]
    return value


def _get_parameter_names(cls: type) -> set[str]:
    """Exclude `**kwargs`, through which XGBoost and LightGBM accept misspelt parameters."""
    return {
        parameter.name
        for base in cls.__mro__
        for parameter in list(inspect.signature(base.__init__).parameters.values())[1:]  # type: ignore[misc]
        if parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)
    }
