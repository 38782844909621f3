"""The 45 crystal features as one would write them with scikit-image."""

import numpy as np
from scipy import ndimage
from skimage import feature, measure, transform


def crystal_features_by_skimage(rgb):
    image = transform.downscale_local_mean(rgb, (rgb.shape[0] // 240, rgb.shape[1] // 320, 1)).round()[10:-10, 10:-10]
    grey, green, features = image.mean(axis=2), image[..., 1], []
    for percentile in (95, 99):
        mask = (green > np.percentile(green, percentile)) & (grey > 40)
        labels = measure.label(mask)
        largest = np.argsort(-np.bincount(labels.ravel())[1:], kind="stable")[:3]
        blobs = measure.regionprops(labels)
        for blob in (blobs[index] for index in largest):
            features += [blob.area, blob.perimeter, blob.area_filled, blob.area_convex, blob.eccentricity]
        features += [0] * 5 * (3 - len(largest)) + [len(blobs), mask.sum()]

    edges = feature.canny(grey, 1, 12, 24)
    sizes, lengths, cycles, corners = [], [], 0, 0
    for graph in measure.regionprops(measure.label(edges)):
        if graph.area >= 10:
            outline = max(measure.find_contours(np.pad(graph.image, 1), fully_connected="high"), key=len)
            cyclic = ndimage.binary_fill_holes(graph.image).sum() > graph.area + 9
            lines = np.diff(measure.approximate_polygon(outline if cyclic else outline[: len(outline) // 2], 3), axis=0)
            lines = lines[np.hypot(*lines.T) >= 5]
            directions = lines / np.hypot(*lines.T)[:, None]
            corners += (np.abs((directions[1:] * directions[:-1]).sum(axis=1)) <= 0.5).sum()
            sizes, lengths, cycles = [*sizes, len(lines)], [*lengths, *np.hypot(*lines.T)], cycles + cyclic
    features += [len(sizes), sizes.count(1), sizes.count(2), cycles, corners]
    features += [np.mean(lengths or [0]), sum(lengths), max(lengths, default=0)]
    features.append(len(feature.corner_peaks(feature.corner_harris(grey), min_distance=3, threshold_rel=0.02)))
    hough = transform.probabilistic_hough_line(edges, 15, 15, 2, np.linspace(-np.pi / 2, np.pi / 2, 90), rng=0)
    return np.array([*features, len(hough), np.mean([np.hypot(*np.subtract(*line)) for line in hough] or [0])])
