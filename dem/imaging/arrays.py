"""Helpers that compile NumPy loops with numba, and let the functions around them accept tensors."""

import sys
from collections.abc import Callable
from functools import wraps
from inspect import signature
from typing import Any

import numpy as np
from numba import njit
from numba.extending import intrinsic

from dem.runs.errors import DemError


def kernel(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """Compile a function, and keep the result for later runs if there is anywhere to write it."""
    options |= {"nogil": True, "error_model": "numpy"}
    try:
        return njit(cache=True, **options)(function)
    except RuntimeError:  # a shared installation, and a home that is read-only
        return njit(**options)(function)


def reordering_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a `kernel` that may reorder its sums, which lets it use vector instructions."""
    return kernel(function, fastmath={"reassoc", "contract"})


def _ctpop(context: Any, word: Any) -> Any:
    return word(word), lambda context, builder, signature, args: builder.ctpop(args[0])


# Counts the set bits of an integer with LLVM's `ctpop`. It can be called only inside a kernel.
popcount: Callable[[Any], Any] = intrinsic(_ctpop)  # type: ignore[assignment]


def accepts_tensors(function: Callable[..., np.ndarray]) -> Callable[..., Any]:
    """Let the first argument be a tensor; the result is then a tensor on the same device."""
    name = next(iter(signature(function).parameters))

    @wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        first = args[0] if args else kwargs.pop(name)
        torch = sys.modules.get("torch")  # whoever holds a tensor has imported it
        if torch is not None and torch.is_tensor(first):
            result = function(first.numpy(force=True), *args[1:], **kwargs)
            return torch.from_numpy(result).to(first.device)
        return function(np.asarray(first), *args[1:], **kwargs)

    return wrapper


def as_batch(array: np.ndarray, name: str, dtype: type) -> np.ndarray:
    """Check that `array` is a (B, H, W) batch of `dtype`, and lay it out for a kernel."""
    if array.ndim != 3 or array.dtype != dtype:
        raise DemError(
            f"`{name}` must be {np.dtype(dtype)} of shape (B, H, W), not {array.dtype} of shape "
            f"{array.shape}. A single image is `image[None]`."
        )
    return np.ascontiguousarray(array)
