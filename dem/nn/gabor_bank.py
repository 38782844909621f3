"""The Gabor bank of Manjunath and Ma (1996), as a fixed convolution layer."""

import math
from itertools import count as count_from
from itertools import product
from typing import Literal

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from dem.imaging.arrays import kernel
from dem.nn.threads import map_over_cores
from dem.runs.errors import DemError

_N_STDS = 3  # a kernel is cut off at this many deviations of its envelope
_TILE = 512  # pixels a side; filtering a whole image at once takes 0.8 GB a megapixel


def gabor_kernels(scales: int, orientations: int, low: float = 0.05, high: float = 0.4) -> list[np.ndarray]:
    """For each scale, from fine to coarse, complex kernels (orientations, n, n) with zero mean.

    Centre frequencies run from `high` to `low` cycles a pixel, and neighbours touch at half their peak.
    Orientation k has its wave along the direction k pi / orientations, from x towards y (down).
    """
    ratio, two_ln2 = (high / low) ** (1 / (scales - 1)), 2 * math.log(2)
    # The deviations of the finest filter: along and across its wave, first in frequency and then in pixels.
    sigma_u = (ratio - 1) * high / ((ratio + 1) * math.sqrt(two_ln2))
    sigma_v = math.tan(math.pi / (2 * orientations)) * (high - two_ln2 * sigma_u**2 / high)
    sigma_v /= math.sqrt(two_ln2 - (two_ln2 * sigma_u / high) ** 2)
    sigma_x, sigma_y = 1 / (2 * math.pi * sigma_u), 1 / (2 * math.pi * sigma_v)
    angle = np.pi * np.arange(orientations)[:, None, None] / orientations
    kernels = []
    for dilation in ratio ** np.arange(scales):
        half = math.ceil(_N_STDS * max(sigma_x, sigma_y) * dilation)
        y, x = np.mgrid[-half : half + 1, -half : half + 1] / dilation
        along, across = x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)
        wave = np.exp(-((along / sigma_x) ** 2 + (across / sigma_y) ** 2) / 2 + 2j * np.pi * high * along)
        kernels.append((wave - wave.mean(axis=(1, 2), keepdims=True)) / (2 * np.pi * sigma_x * sigma_y * dilation))
    return kernels


class GaborBank(nn.Module):
    """Float (B, 1, H, W) to magnitudes (B, scales x orientations, H, W), the finest scale first.

    Borders are mirrored about the edge pixel. The kernels are buffers, and are applied by FFT in tiles.
    With a `stride` of 2, only every second row and column is computed.
    """

    def __init__(self, scales: int = 4, orientations: int = 6, stride: Literal[1, 2] = 1) -> None:
        super().__init__()
        if min(scales, orientations) < 2:
            raise DemError(f"`scales` and `orientations` must be at least 2, not {scales} and {orientations}.")
        self.scales, self.orientations, self.stride = scales, orientations, stride
        for scale, kernels in enumerate(gabor_kernels(scales, orientations)):
            # As pairs of reals, since a change of dtype would drop the imaginary part of a complex buffer.
            self.register_buffer(f"scale_{scale}", torch.view_as_real(torch.from_numpy(kernels)).float())
        self._spectra: dict[tuple[object, ...], Tensor] = {}

    def forward(self, images: Tensor) -> Tensor:
        if images.ndim != 4 or images.shape[1] != 1 or not images.is_floating_point():
            raise DemError(f"`images` must be float (B, 1, H, W), not {images.dtype} of shape {tuple(images.shape)}.")
        count, _, height, width = images.shape
        images = images.to(torch.promote_types(images.dtype, torch.float32))
        shape = -(-height // self.stride), -(-width // self.stride)
        result = _empty((count, self.scales, self.orientations, *shape), images)
        # A CPU is fastest on what fits its cache, a GPU on much at once.
        step = max(1, (2**16 if images.is_cpu else 2**22) // min(height * width, _TILE**2))
        jobs = list(product(range(0, count, step), range(0, height, _TILE), range(0, width, _TILE), range(self.scales)))
        side = _TILE // self.stride

        def work(first: int, top: int, left: int, scale: int) -> None:
            tile = result[first : first + step, scale, :, top // self.stride :, left // self.stride :]
            self._filter(images[first : first + step], scale, top, left, tile[..., :side, :side])

        map_over_cores(work, jobs, side_by_side=images.is_cpu and not images.requires_grad)
        return result.flatten(1, 2)

    def _filter(self, images: Tensor, scale: int, top: int, left: int, out: Tensor) -> None:
        """Write the magnitudes of one scale into `out`, for the tile with this top left corner."""
        stride, (height, width) = self.stride, out.shape[2:]
        start = math.ceil(self.get_buffer(f"scale_{scale}").shape[1] // 2 / stride)
        margin = start * stride
        rows = _mirrored(top - margin, _fft_size(height * stride + 2 * margin), images.shape[2], images.device)
        columns = _mirrored(left - margin, _fft_size(width * stride + 2 * margin), images.shape[3], images.device)
        lines = images.index_select(2, rows).flatten(0, 2)  # torch picks from two dimensions several times as fast
        padded = lines.index_select(1, columns).view(len(images), 1, len(rows), len(columns))
        spectra = self._spectrum(scale, padded)
        if stride == 1 and padded.is_cpu and not padded.requires_grad:
            _with_opencv(padded[:, 0].numpy(), spectra.numpy(), start, out.numpy())
            return
        products = torch.fft.fft2(padded) * spectra
        if stride == 2:  # every second sample has the spectrum folded in half
            products = torch.add(*products.chunk(2, dim=2))
            products = torch.add(*products.chunk(2, dim=3))
        valid = torch.fft.ifft2(products, norm="forward")[..., start : start + height, start : start + width]
        if valid.requires_grad:
            out.copy_(valid.abs())
        else:  # three times as fast
            torch.add(*torch.view_as_real(valid).square_().unbind(-1), out=out).sqrt_()

    def _spectrum(self, scale: int, like: Tensor) -> Tensor:
        key = scale, like.shape[2:], like.dtype, like.device, torch.is_inference_mode_enabled()
        if (spectrum := self._spectra.get(key)) is None:
            if len(self._spectra) >= 4 * self.scales:  # enough for the tiles of one image
                self._spectra.clear()
            kernels = torch.view_as_complex(self.get_buffer(f"scale_{scale}").to(like))
            spectrum = self._spectra[key] = _real_spectra(kernels, like.shape[2:])
        return spectrum


class MagnitudeStatistics(nn.Module):
    """From uint8 (B, H, W) to the mean and deviation of each magnitude in `cuts` x `cuts` parts, in reading order."""

    def __init__(self, bank: GaborBank, cuts: int) -> None:
        super().__init__()
        self.bank, self.cuts = bank, cuts

    def forward(self, pixels: Tensor) -> Tensor:
        count = len(pixels)
        height, width = (side // self.cuts for side in pixels.shape[1:])
        parts = pixels.unfold(1, height, height).unfold(2, width, width).flatten(0, 2)
        magnitudes = self.bank(parts[:, None] / 255).flatten(2)
        mean = magnitudes.mean(dim=2, keepdim=True)
        sd = torch.linalg.vector_norm(magnitudes - mean, dim=2, keepdim=True) / math.sqrt(magnitudes.shape[2])
        return torch.cat([mean, sd], dim=2).view(count, -1)


def _real_spectra(kernels: Tensor, shape: torch.Size) -> Tensor:
    """About its centre, a kernel's real part is even and its imaginary part odd. So its spectrum is real."""
    side = kernels.shape[1]
    filled = nn.functional.pad(kernels, (0, shape[1] - side, 0, shape[0] - side))
    centred = filled.roll((-(side // 2), -(side // 2)), dims=(1, 2))
    return torch.fft.fft2(centred, norm="forward").real.contiguous()


def _with_opencv(images: np.ndarray, spectra: np.ndarray, margin: int, out: np.ndarray) -> None:
    """A filter at a time, in buffers that stay in the processor's cache: nearly twice as fast as torch."""
    product, response = np.empty((2, *spectra.shape[1:], 2), spectra.dtype)
    for image, magnitudes in zip(images, out, strict=True):
        of_image = cv2.dft(image, flags=cv2.DFT_COMPLEX_OUTPUT)
        for spectrum, magnitude in zip(spectra, magnitudes, strict=True):
            _multiply(of_image.ravel(), spectrum.ravel(), product.ravel())
            _write_lengths(cv2.idft(product, response), margin, magnitude)


@kernel
def _multiply(pairs: np.ndarray, factors: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(factors)):
        out[2 * i] = pairs[2 * i] * factors[i]
        out[2 * i + 1] = pairs[2 * i + 1] * factors[i]


@kernel
def _write_lengths(pairs: np.ndarray, margin: int, out: np.ndarray) -> None:
    for y in range(len(out)):
        row, lengths = pairs[y + margin, margin:].ravel(), out[y]
        for x in range(len(lengths)):
            lengths[x] = np.sqrt(row[2 * x] * row[2 * x] + row[2 * x + 1] * row[2 * x + 1])


def _empty(shape: tuple[int, ...], like: Tensor) -> Tensor:
    """NumPy asks the system for huge pages and torch does not, which saves a page fault every 4 kB."""
    if not like.is_cpu:
        return like.new_empty(shape)
    return torch.from_numpy(np.empty(shape, f"f{like.element_size()}"))


def _fft_size(needed: int) -> int:
    """The next multiple of 8 with no prime factor over 11."""
    return next(size for size in count_from(-(-needed // 8) * 8, 8) if 2310**12 % size == 0)


def _mirrored(start: int, count: int, size: int, device: torch.device) -> Tensor:
    """`count` indices from `start`, folded into `range(size)` as often as it takes."""
    period = max(2 * size - 2, 1)
    indices = torch.arange(start, start + count, device=device) % period
    return torch.minimum(indices, period - indices)
