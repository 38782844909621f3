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
from itertools import islice
from pathlib import Path, PurePath
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from pydantic import BaseModel

_NOT_THE_USERS = sysconfig.get_path("stdlib"), f"{Path(__file__).parents[1]}{os.sep}", "<frozen"
_MOST_FILES = 200  # of a package that counts by its content
_PLAIN = str, int, float, type(None)


def is_ours(thing: Any) -> bool:
    return thing.__module__.partition(".")[0] == "dem"


def is_users_file(file: str) -> bool:
    return not file.startswith(_NOT_THE_USERS) and not re.search(r"[\\/](site|dist)-packages[\\/]", file)


def fingerprint(value: Any) -> object:
    """Equal only for things that act alike.

    A user's function or class counts by the code that is loaded, and by all that this code names, in any of the
    user's files or notebook cells. What is installed counts by its name, its release and its files.
    """
    walk = _Walk()
    described = walk.describe(value)
    definitions = [walk.take_apart(definition) for definition in walk.definitions]  # the list grows as it is read
    return [described, definitions] if definitions else described


class _Walk:
    """Functions, classes and modules are only numbered where they are met, so that each is taken apart once."""

    def __init__(self) -> None:
        self.definitions: list[object] = []
        self._numbers: dict[int, int] = {}

    def describe(self, value: Any, within: tuple[int, ...] = ()) -> object:
        if isinstance(value, _PLAIN):
            return value
        if not isinstance(value, FunctionType | type | ModuleType):
            return "itself" if id(value) in within else self.take_apart(value, (*within, id(value)))
        if id(value) not in self._numbers:
            self._numbers[id(value)] = len(self.definitions)
            self.definitions.append(value)
        return {"definition": self._numbers[id(value)]}

    def take_apart(self, value: Any, within: tuple[int, ...] = ()) -> object:
        parts = _parts(value)
        return parts if isinstance(parts, str) else [self.describe(part, within) for part in parts]


def _parts(value: Any) -> Any:
    """What `value` is made of, or a string that stands for it."""
    match value:
        case list() | tuple():
            return value
        case set() | frozenset():
            return sorted(value, key=repr)
        case PurePath() | np.generic() | re.Pattern():
            return repr(value)
        case bytes():
            return hashlib.sha256(value).hexdigest()
        case BaseModel():
            fields = [(name, getattr(value, name)) for name in type(value).model_fields]
            return type(value), fields, value.model_extra, value.__pydantic_private__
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
    if hasattr(value, "axes") and hasattr(value, "to_numpy"):  # of pandas
        return value.to_numpy(), value.axes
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
        return installed, getattr(function, "__wrapped__", None), getattr(function, "registry", None)  # singledispatch
    instructions = list(_instructions(function.__code__))
    used = {step.argval for step in instructions if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
    named = {name: function.__globals__.get(name) for name in sorted(used)}
    for name in _imported(instructions):
        for path in (name, f".{name}"):
            with suppress(ImportError, TypeError, ValueError):
                named[path] = import_module(path, function.__globals__.get("__package__"))
    enclosed = []
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # it is not set yet
            enclosed.append(cell.cell_contents)
    return function.__code__, function.__defaults__, function.__kwdefaults__, named, enclosed


def _imported(instructions: list[dis.Instruction]) -> Iterator[str]:
    """The modules that a function imports by itself. In `from a import b`, b may be one."""
    module = ""
    for step in instructions:
        if step.opname == "IMPORT_NAME":
            yield (module := step.argval)
        elif step.opname == "IMPORT_FROM":
            yield f"{module}.{step.argval}".lstrip(".")


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for inner in filter(inspect.iscode, code.co_consts):
        yield from _instructions(inner)


def _members(owner: type | ModuleType) -> list[tuple[str, object]]:
    """Without what Python and pydantic keep there for themselves."""
    # The function that gives a class's annotations encloses all of the class, with its line number.
    members = [(name, member) for name, member in list(vars(owner).items()) if not name.startswith("__annotate")]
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
    return f"{module}.{name} {_release(package)}"


@cache
def _release(package: str) -> str:
    """A small package may be a lab's own, installed again under the same version. So its files count too."""
    top = sys.modules[package]
    folders = map(Path, getattr(top, "__path__", []))
    files = list(islice((file for folder in folders for file in folder.rglob("*.py")), _MOST_FILES + 1))
    files = files or [Path(str(top.__file__))]
    contents = [file.read_bytes() for file in sorted(files) if file.is_file()] if len(files) <= _MOST_FILES else []
    return f"{getattr(top, '__version__', '')} {hashlib.sha256(b''.join(contents)).hexdigest()}"
