"""Making float32 mean float32, whatever a GPU's defaults or a caller's flags would allow."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch


@contextmanager
def true_float32() -> Iterator[None]:
    """No TF32 or bf16 inside float32 products and convolutions, and cuDNN's repeatable algorithms.

    torch has an older and a newer set of flags for this, and raises where they disagree. So both are set.
    """
    backends: Any = torch.backends
    cudnn, mkldnn = backends.cudnn, backends.mkldnn
    newer = backends.cuda.matmul, cudnn.conv, cudnn.rnn, mkldnn.matmul, mkldnn.conv
    precisions = [operation.fp32_precision for operation in newer]
    products = _older_flag(torch.get_float32_matmul_precision, "highest")
    before = _older_flag(lambda: cudnn.allow_tf32, True), cudnn.deterministic, cudnn.benchmark

    def configure(products: str, flags: tuple[bool, ...], precisions: list[str]) -> None:
        torch.set_float32_matmul_precision(products)
        cudnn.allow_tf32, cudnn.deterministic, cudnn.benchmark = flags
        for operation, precision in zip(newer, precisions, strict=True):
            operation.fp32_precision = precision

    configure("highest", (False, True, False), ["ieee"] * len(newer))
    try:
        yield
    finally:
        configure(products, before, precisions)


def _older_flag[T](read: Callable[[], T], default: T) -> T:
    try:
        return read()
    except RuntimeError:  # the caller has used the newer ones
        return default
