"""Any object as plain values, with the code behind it, so that a key changes when a user edits a function."""

import dis
import hashlib
import inspect
import os
import random
import re
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path, PurePath
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from pydantic import BaseModel

_NOT_THE_USERS = sysconfig.get_path("stdlib"), f"{Path(__file__).parents[1]}{os.sep}", "<frozen"
_PLAIN = str, int, float, type(None)


def is_ours(thing: Any) -> bool:
    return thing.__module__.partition(".")[0] == "dem"


def is_users_file(file: str) -> bool:
    return not file.startswith(_NOT_THE_USERS) and not re.search(r"[\\/](site|dist)-packages[\\/]", file)


def fingerprint(value: Any) -> object:
    """Equal only for things that act alike.

    A user's function or class counts by the code that is loaded, and by all that this code names, in any of the
    user's files or notebook cells. What is installed counts by its name, its release and its file.
    """
    definitions: list[object] = []  # functions, classes and modules: each is described once, at the end
    numbers: dict[int, int] = {}

    def describe(value: Any, within: tuple[int, ...]) -> object:
        if isinstance(value, _PLAIN):
            return value
        if isinstance(value, FunctionType | type | ModuleType):
            if numbers.setdefault(id(value), len(definitions)) == len(definitions):
                definitions.append(value)
            return {"definition": numbers[id(value)]}
        return "itself" if id(value) in within else take_apart(value, (*within, id(value)))

    def take_apart(value: Any, within: tuple[int, ...]) -> object:
        parts = _parts(value)
        if isinstance(parts, set | frozenset):
            return sorted(repr(describe(part, within)) for part in sorted(parts, key=repr))
        return parts if isinstance(parts, str) else [describe(part, within) for part in parts]

    described = describe(value, ())
    return [described, [take_apart(definition, ()) for definition in definitions]] if definitions else described


def _parts(value: Any) -> Any:
    """What `value` is made of, or a string that stands for it."""
    match value:
        case list() | tuple() | set() | frozenset():
            return value
        case PurePath() | np.generic() | re.Pattern():
            return repr(value)
        case bytes():
            return hashlib.sha256(value).hexdigest()
        case BaseModel():
            fields = [(name, getattr(value, name)) for name in type(value).model_fields]
            return type(value), fields, value.model_extra
        case Mapping():
            return list(value.items())
        case ModuleType():
            return _installed(value.__name__) or _members(value)
        case type():
            return _installed(value.__module__, value.__qualname__) or (_members(value), value.__bases__)
        case FunctionType():
            return _function_parts(value)
        case CodeType():
            return value.co_code, value.co_consts, value.co_names, value.co_varnames
        case property():
            return [value.fget]
        case random.Random() | np.random.Generator():
            return "a random stream"
    return _instance_parts(value)


def _instance_parts(value: Any) -> Any:
    if hasattr(value, "__wrapped__"):  # by numba, a cache, or as a static method
        return [value.__wrapped__]
    if hasattr(value, "__array__"):
        array = np.asarray(value.detach().cpu() if hasattr(value, "detach") else value, order="C")
        content = array.tolist() if array.dtype.hasobject else hashlib.sha256(array.data).hexdigest()
        return str(array.dtype), array.shape, content
    try:
        pickled = value.__reduce_ex__(4)
    except Exception:  # a lock, a file or a library's handle
        return [type(value)]
    return pickled if isinstance(pickled, str) else [list(p) if isinstance(p, Iterator) else p for p in pickled]


def _function_parts(function: FunctionType) -> Any:
    if installed := _installed(function.__globals__.get("__name__", ""), function.__qualname__):
        return installed, getattr(function, "__wrapped__", None)
    instructions = list(_instructions(function.__code__))
    used = {step.argval for step in instructions if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
    named = {name: function.__globals__.get(name) for name in sorted(used)}
    for name in (step.argval for step in instructions if step.opname == "IMPORT_NAME"):
        for path in (name, f".{name}"):
            with suppress(ImportError, TypeError, ValueError):
                named[path] = import_module(path, function.__globals__.get("__package__"))
    enclosed = []
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # it is not set yet
            enclosed.append(cell.cell_contents)
    return function.__code__, function.__defaults__, function.__kwdefaults__, named, enclosed


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for inner in filter(inspect.iscode, code.co_consts):
        yield from _instructions(inner)


def _members(owner: type | ModuleType) -> list[tuple[str, object]]:
    """Without what Python and pydantic keep there for themselves."""
    members = list(vars(owner).items())
    return [(name, member) for name, member in members if not name.startswith("__") or inspect.isfunction(member)]


@cache
def _installed(module: str, name: str = "") -> str:
    """What stands for a thing in this `module`; empty if the module is the user's own."""
    package = module.partition(".")[0]
    if package == "dem" or package in sys.builtin_module_names:  # the cache adds a digest of our code to every key
        return f"{module}.{name}"
    file = getattr(sys.modules.get(module), "__file__", None) or getattr(sys.modules.get(package), "__file__", None)
    if module == "__main__" or is_users_file(str(file)):
        return ""
    content = hashlib.sha256(Path(file).read_bytes()).hexdigest() if file and Path(file).is_file() else ""
    return f"{module}.{name} {getattr(sys.modules[package], '__version__', '')} {content}"
