"""Plain versions of the texture measurements."""

import numba
import numpy as np
from scipy import ndimage
from skimage.feature import graycomatrix, graycoprops, local_binary_pattern


def lcfd_by_labelling(mask, max_size=31):
    half = max_size // 2
    padded, result = np.pad(mask, half), np.full(mask.shape, np.nan)
    for y, x in np.argwhere(mask):
        labels, _ = ndimage.label(padded[y : y + max_size, x : x + max_size], np.ones((3, 3)))
        connected = labels == labels[half, half]
        mass = [connected[half - r : half + r + 1, half - r : half + r + 1].sum() for r in range(half + 1)]
        result[y, x] = np.polyfit(np.log(np.arange(1, max_size + 1, 2)), np.log(mass), 1)[0]
    return result


@numba.njit(parallel=True, cache=True)
def lcfd_by_flood_fill(masks, max_size=31):
    """A flood fill from each pixel, on all cores, with no allocation or bounds test in the inner loop."""
    count, height, width = masks.shape
    half, side = max_size // 2, max_size + 2
    sizes = np.log(np.arange(1, max_size + 1, 2))
    weights = (sizes - sizes.mean()) / ((sizes - sizes.mean()) ** 2).sum()
    padded = np.zeros((count, height + 2 * half, width + 2 * half), np.bool_)
    padded[:, half:-half, half:-half] = masks
    ring = np.array([max(abs(i // side - half - 1), abs(i % side - half - 1)) for i in range(side * side)])
    result = np.full(masks.shape, np.nan, np.float32)
    for job in numba.prange(count * height):
        index, y = job // height, job % height
        free, stack, mass = (
            np.zeros(side * side, np.bool_),
            np.empty(side * side, np.int64),
            np.empty(half + 1),
        )
        for x in range(width):
            if not masks[index, y, x]:
                continue
            for row in range(max_size):
                source, target = padded[index, y + row, x:], free[(row + 1) * side + 1 :]
                for column in range(max_size):
                    target[column] = source[column]
            mass[:] = 0
            stack[0], top = side * side // 2, 1
            free[stack[0]] = False
            while top:
                top -= 1
                here = stack[top]
                mass[ring[here]] += 1
                for step in (-side - 1, -side, -side + 1, -1, 1, side - 1, side, side + 1):
                    if free[np.uint64(here + step)]:
                        free[np.uint64(here + step)] = False
                        stack[top] = here + step
                        top += 1
            total = slope = 0.0
            for reach in range(half + 1):
                total += mass[reach]
                slope += weights[reach] * np.log(total)
            result[index, y, x] = slope
    return result


def glcm_by_skimage(patch, distance=1, properties=("contrast", "correlation", "energy", "homogeneity")):
    matrix = graycomatrix(patch, [distance], np.radians([0, 45, 90, 135]), symmetric=True, normed=True)
    return np.concatenate([graycoprops(matrix, name.replace("asm", "ASM"))[0] for name in properties])


def lbp_by_skimage(image, points=8, radius=1, method="uniform"):
    codes = local_binary_pattern(image, points, radius, method).astype(np.intp)
    bins = points + 2 if method == "uniform" else points * (points - 1) + 3
    return np.bincount(codes.ravel(), minlength=bins) / codes.size


def box_measures_by_reshaping(mask):
    """Box-counting dimension, mass dimension and lacunarity."""
    sides, counts, around, gaps = [2, 4, 8, 16, 32, 64], [], [], []
    masses = np.pad(mask, [(0, -size % 64) for size in mask.shape]).astype(np.int32)
    for side in sides:
        masses = masses[::2, ::2] + masses[1::2, ::2] + masses[::2, 1::2] + masses[1::2, 1::2]
        whole = masses[: mask.shape[0] // side, : mask.shape[1] // side]
        counts.append(np.count_nonzero(masses))
        around.append(np.square(masses, dtype=float).sum() / masses.sum())
        gaps.append(whole.var() / whole.mean() ** 2)
    box, mass = np.polyfit(np.log(sides), np.log([counts, around]).T, 1)[0]
    return -box, mass, np.mean(gaps)
