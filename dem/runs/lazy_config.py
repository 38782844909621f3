"""Objects that a config names by their import path, and that are built only when they are needed."""

import inspect
import os
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from copy import deepcopy
from enum import Enum
from functools import partial
from importlib import import_module
from pathlib import PurePath
from pkgutil import resolve_name
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict, RootModel, field_validator, model_serializer

from dem.runs.errors import DemError, blaming

os.environ.setdefault("NO_ALBUMENTATIONS_UPDATE", "1")  # or importing it calls the network

TARGET = "_target_"
_GET_OBJECT = "hydra.utils.get_object"
_GETTERS = _GET_OBJECT, "hydra.utils.get_class", "hydra.utils.get_method"
_guard: ContextVar[Callable[[str], None]] = ContextVar("guard", default=lambda path: None)
# The releases of these packages are part of every cache key, so what they compute can be reused.
_DEPENDENCIES = "dem", "albumentations", "builtins", "hydra", "pytorch_lightning", "sklearn", "torch"


class LazyConfig(RootModel[Any]):
    """How to build an object: `{"_target_": "module.name", **arguments}`, as Hydra reads it.

    From Python it may also be given as an import path, a class, or a finished object, of which `build` makes a copy.
    """

    model_config = ConfigDict(frozen=True)

    @field_validator("root")
    @classmethod
    def _has_a_target(cls, given: Any) -> Any:
        given = {TARGET: given} if isinstance(given, str) else given
        if isinstance(given, Mapping | int | float | list | None) and not _target(given):
            raise ValueError("give `_target_`, the import path of a class, beside its arguments")
        for path in imports_in(given):  # a wrong or untrusted path is refused before any work
            _guard.get()(path)
            if _is_foreign(path):
                locate(path)
        return given

    @model_serializer
    def _as_config(self) -> Any:
        return {TARGET: import_path(self.root)} if _is_named(self.root) else as_config(self.root)

    @property
    def name(self) -> str:
        return self.model_dump()[TARGET]

    def build(self, *arguments: Any, **offered: Any) -> Any:
        """A new object. It gets those of the `offered` arguments that it takes and that the config leaves open."""
        with blaming(self.name):
            if _target(self.root):
                make = instantiate({**self.root, "_partial_": True})
            elif _is_named(self.root) or isinstance(self.root, partial):
                make = self.root
            else:
                return deepcopy(self.root)
            wanted = {name: value for name, value in offered.items() if _takes(make, name)}
            given = getattr(make, "keywords", {})
            return make(*arguments, **wanted | given)


def has_users_code(settings: Any) -> bool:
    """Whether settings name code beyond our dependencies, or hold an object that a user's program has made.

    No key can cover all that such code depends on, such as a file that it reads. So its results are never reused.
    """
    match settings:
        case str() | int() | float() | PurePath() | None:
            return False
        case BaseModel():
            return _is_foreign(type(settings).__module__) or has_users_code(list(dict(settings).values()))
        case Mapping():
            return any(map(_is_foreign, imports_in(settings))) or has_users_code(list(settings.values()))
        case list() | tuple():
            return any(map(has_users_code, settings))
    return not _is_named(settings) or _is_foreign(str(settings.__module__))


def is_ours(thing: Any) -> bool:
    """Whether a class or a function is defined in this package."""
    return thing.__module__.partition(".")[0] == "dem"


def _is_foreign(path: str) -> bool:
    return path.partition(".")[0] not in _DEPENDENCIES


def _takes(make: Any, name: str) -> bool:
    parameters = inspect.signature(make).parameters
    return name in parameters or any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())


def instantiate(config: Mapping[str, Any]) -> Any:
    """Hydra's `instantiate`, with plain lists and dicts, and with our messages.

    Its whitelist is our libraries and the packages that the config names. It never calls the likes of `os.system`.
    """
    from hydra import errors, utils  # a study from Python should not wait for it
    from omegaconf import OmegaConf

    paths = list(imports_in(config))
    for path in paths:
        locate(path)  # which refuses what a stored model may not name
    packages = {*_DEPENDENCIES, *(path.partition(".")[0] for path in paths)}
    whitelist = [*paths, *(f"{package}.*" for package in sorted(packages))]
    with_objects = OmegaConf.create(literal(config), flags={"allow_objects": True})
    try:
        built = utils.instantiate(with_objects, _convert_="all", _execution_whitelist_=whitelist)
    except errors.InstantiationException as error:
        raise error.__cause__ or error from None
    # Hydra's own kind of partial cannot be pickled, and refuses to return an object of a package that is not listed.
    return partial(built.func, *built.args, **built.keywords) if isinstance(built, partial) else built


def locate(path: str) -> Any:
    """What `module.name` stands for."""
    _guard.get()(path)
    if "<" in path:
        raise DemError(f"{path} cannot be imported. Define it with `def` or `class` at the top level of a file.")
    with blaming(f"Importing {path}"):
        try:
            return resolve_name(path)
        except AttributeError:
            import_module(path.rpartition(".")[0])  # if a submodule failed, this shows why
            raise
        except ModuleNotFoundError as error:
            if not f"{path}.".startswith(f"{error.name}."):
                raise
            raise DemError(
                f"There is no module {error.name} for {path}. Run in the folder that holds {error.name}.py, "
                "add that folder to PYTHONPATH, or install the package."
            ) from error


@contextmanager
def guarded(check: Callable[[str], None]) -> Iterator[None]:
    """Within it, `check` may refuse each path that is to be imported, or that a new `LazyConfig` names."""
    token = _guard.set(check)
    try:
        yield
    finally:
        _guard.reset(token)


def import_path(thing: Any) -> str:
    """The path of a class or a function. It is the public one where there is any, since a private one may move."""
    package = "dem" if is_ours(thing) else thing.__module__.partition("._")[0]
    is_exported = getattr(sys.modules.get(package), thing.__qualname__, None) is thing
    return f"{package if is_exported else thing.__module__}.{thing.__qualname__}"


def imports_in(config: Any) -> Iterator[str]:
    """Each import path that a config names, however deep."""
    if isinstance(config, Mapping):
        only_gets = (
            _target(config) in _GETTERS and config.keys() == {TARGET, "path"} and isinstance(config["path"], str)
        )
        names = ["path"] if only_gets else [TARGET, "function"]
        yield from (config[name] for name in names if isinstance(config.get(name), str))
        config = list(config.values())
    for part in config if isinstance(config, list | tuple) else ():
        yield from imports_in(part)


def as_config(value: Any) -> Any:
    """Plain values that Hydra turns back into `value`, as far as an object's attributes tell its arguments."""
    match value:
        case Enum():
            return value.value
        case str() | int() | float() | None:
            return value
        case PurePath():
            return str(value)
        case np.ndarray() | np.generic():
            return value.tolist()
        case Mapping():
            return {name: as_config(part) for name, part in value.items()}
        case tuple():  # scikit-learn refuses a list in its place
            return {TARGET: "builtins.tuple", "_args_": [as_config(list(value))]}
        case list() | range():
            return [as_config(part) for part in value]
        case partial():
            positional = {"_args_": list(value.args)} if value.args else {}
            return as_config({TARGET: import_path(value.func), "_partial_": True, **positional, **value.keywords})
    if _is_named(value):
        return {TARGET: _GET_OBJECT, "path": import_path(value)}
    attributes = getattr(value, "__dict__", {})
    parameters = inspect.signature(type(value).__init__).parameters
    changed = [name for name in parameters if name in attributes and attributes[name] is not parameters[name].default]
    return {TARGET: import_path(type(value))} | {name: as_config(attributes[name]) for name in changed}


def literal(config: Any) -> Any:
    """The config with `${` escaped, so that Hydra takes none of its text for an interpolation."""
    if isinstance(config, Mapping):
        return {name: literal(part) for name, part in config.items()}
    if isinstance(config, list):
        return [literal(part) for part in config]
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", config) if isinstance(config, str) else config


def _is_named(value: Any) -> bool:
    """Whether it is a function or a class."""
    return callable(value) and hasattr(value, "__qualname__")


def _target(config: Any) -> str | None:
    return config.get(TARGET) if isinstance(config, Mapping) else None
