"""A pretend GPU, on which whole studies run under CUDA's rules.

Every tensor really stays on the CPU. Those "on the card" have a mark on their storage, and each call to torch is
checked against the marks. This says nothing of speed, real kernels, CUDA graphs or NCCL.
"""

import weakref
from collections import Counter
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

CARD = torch.device("cuda", 0)
_ANSWERS = {
    "is_available": True,
    "device_count": 1,
    "current_device": 0,
    "get_arch_list": ["sm_90"],
    "get_device_capability": (9, 0),
    "get_device_name": "Pretend card",
    "is_bf16_supported": True,
    "is_current_stream_capturing": False,
    "get_rng_state_all": [],
} | dict.fromkeys(["set_device", "empty_cache", "set_rng_state_all"])
_PROPERTIES = {Tensor.device.__get__: CARD, Tensor.is_cuda.__get__: True, Tensor.is_cpu.__get__: False}
_WAITING = {"item", "tolist", "nonzero", "__bool__", "__float__", "__int__", "__index__"}
_MAY_MIX = {"copy_", "__getitem__", "__setitem__", "__set__", "_has_compatible_shallow_copy_type"}


def is_on_card(tensor):
    return getattr(tensor.untyped_storage(), "is_on_card", False)


class PretendCard(TorchFunctionMode):
    """`counts` has the "uploads", and the "waits" for a value. `peak` is the most bytes that were on the card."""

    def __init__(self):
        super().__init__()
        self.counts, self.held, self.peak = Counter(), 0, 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = function.__name__, dict(kwargs or {})
        if function in (Tensor.to, Tensor.cpu, Tensor.cuda):
            return self._moved(name, *args, **kwargs)
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, Tensor)]
        on_card = any(map(is_on_card, tensors))
        if on_card and function in _PROPERTIES:
            return _PROPERTIES[function]
        if on_card and name in ("numpy", "__array__") and not kwargs.get("force"):
            raise TypeError("A tensor on the card cannot become an array.")
        if on_card and name not in _MAY_MIX and any(tensor.ndim and not is_on_card(tensor) for tensor in tensors):
            raise RuntimeError(f"{name} got tensors on the card and on the CPU.")
        self.counts["waits"] += on_card and name in {*_WAITING, "numpy"}
        if kwargs.get("device") is not None and torch.device(kwargs["device"]).type != "meta":
            on_card, kwargs["device"] = torch.device(kwargs["device"]).type == "cuda", "cpu"
        result = function(*args, **kwargs)
        if on_card and name != "copy_":
            for leaf in tree_leaves(result):
                self._mark(leaf)
        return result

    def _moved(self, name, tensor, *args, copy=False, **kwargs):
        args = (CARD,) if name == "cuda" else ("cpu",) if name == "cpu" else args
        if args and isinstance(like := args[0], Tensor):
            args = (CARD if is_on_card(like) else "cpu", like.dtype)
        device, dtype, _, layout = torch._C._nn._parse_to(*args, **kwargs)
        to_card = is_on_card(tensor) if device is None else device.type == "cuda"
        crosses = to_card != is_on_card(tensor)
        self.counts["uploads" if to_card else "waits"] += crosses
        moved = tensor.to(dtype or tensor.dtype, copy=copy or crosses, memory_format=layout or torch.preserve_format)
        if to_card:
            self._mark(moved)
        return moved

    def _mark(self, tensor):
        if isinstance(tensor, Tensor) and not is_on_card(tensor):
            storage = tensor.untyped_storage()
            storage.is_on_card = True
            self._hold(storage.nbytes())
            weakref.finalize(storage, self._hold, -storage.nbytes())

    def _hold(self, size):
        self.held += size
        self.peak = max(self.peak, self.held)


@contextmanager
def pretend_card():
    with ExitStack() as stack:
        for name, answer in _ANSWERS.items():
            stack.enter_context(patch.object(torch.cuda, name, lambda *_, answer=answer, **__: answer))
        stack.enter_context(patch.object(torch._C, "_cuda_clearCublasWorkspaces", lambda: None, create=True))
        stack.enter_context(patch.object(torch.accelerator, "current_accelerator", lambda **_: None))
        yield stack.enter_context(PretendCard())
