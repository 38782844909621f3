"""The 45 features of Sigdel et al. (2015): 34 of regions, and 11 of edges, corners and lines."""

from typing import Literal

import cv2
import numpy as np
from pydantic import PositiveFloat

from dem.features.family import Family
from dem.imaging.edges import EdgeGraphs, link_edges
from dem.imaging.picture import Picture, Polarity, to_grey
from dem.imaging.threshold import quantile_level

PERCENTILES = 95, 99
_LIT = 80  # the grey level above which a bright field counts as lit by the lamp
_SHAPE = "area", "perimeter", "filled_area", "convex_area", "eccentricity"


def working_image(picture: Picture) -> np.ndarray:
    """The RGB image that these features are measured on: resized to 320 x 240, less 10 pixels at each side."""
    return cv2.resize(picture.framed, (320, 240), interpolation=cv2.INTER_AREA)[10:-10, 10:-10].copy()


class CrystalRegions(Family):
    """The three largest blobs in the brightest 5% and 1% of the green channel.

    In a bright field the brightest pixels are just the lamp, so there the local contrast takes the place of green.
    `field="auto"` assumes a bright field if the deposits are dark, and "by_image" if the median grey is over 80.
    """

    kind: str = "crystal_regions"
    field: Literal["auto", "by_image", "fluorescence", "bright"] = "auto"

    def columns(self) -> list[str]:
        names = [f"blob{rank}_{name}" for rank in (1, 2, 3) for name in _SHAPE] + ["blob_count", "foreground_area"]
        return [f"p{percentile}_{name}" for percentile in PERCENTILES for name in names]

    def measure(self, picture: Picture) -> np.ndarray:
        return np.concatenate([region_features(mask) for mask in self.masks(working_image(picture), picture.polarity)])

    def masks(self, image: np.ndarray, polarity: Polarity) -> list[np.ndarray]:
        grey = to_grey(image)
        is_bright_field = {"auto": polarity == "dark", "by_image": quantile_level(grey, 0.5) > _LIT, "bright": True}
        if is_bright_field.get(self.field):
            around = cv2.medianBlur(grey, 15)
            signal = cv2.absdiff(grey, around) * (around > _LIT)  # the dark wall of a well holds no crystals
            visible = signal > 4
        else:
            signal, visible = image[..., 1], grey > 40
        # Saturated crystals may fill the top percentile, and leave nothing above it.
        return [visible & (signal > min(quantile_level(signal, p / 100), int(signal.max()) - 1)) for p in PERCENTILES]


class CrystalLines(Family):
    """Canny edges linked into graphs of lines, Harris corners, and Hough lines."""

    kind: str = "crystal_lines"
    edge_slope: PositiveFloat = 3  # grey levels a pixel that start an edge; half of it continues one

    def columns(self) -> list[str]:
        graphs = "graphs", "graphs_of_one_line", "graphs_of_two_lines", "graphs_with_cycle", "right_angles"
        return [*graphs, "line_mean", "line_total", "line_longest", "corners", "hough_lines", "hough_mean_length"]

    def measure(self, picture: Picture) -> np.ndarray:
        graphs, corners, hough = self.find(working_image(picture))
        sizes, lengths = np.unique(graphs.graph, return_counts=True)[1], graphs.lengths
        counts = len(sizes), (sizes == 1).sum(), (sizes == 2).sum(), len(graphs.cyclic), graphs.corner_count()
        line_lengths = lengths.sum() / max(len(lengths), 1), lengths.sum(), lengths.max(initial=0)
        hough_mean = np.linalg.norm(hough[:, 1] - hough[:, 0], axis=1).sum() / max(len(hough), 1)
        return np.array([*counts, *line_lengths, len(corners), len(hough), hough_mean])

    def find(self, image: np.ndarray) -> tuple[EdgeGraphs, np.ndarray, np.ndarray]:
        """The graphs, the corners (N, 2) and the Hough lines (N, 2, 2), as x, y."""
        smooth = cv2.GaussianBlur(to_grey(image).astype(np.float32), (0, 0), 1)
        # Slopes are in sixteenths of a grey level, so that rounding makes no plateaus along an edge.
        dx, dy = (np.rint(2 * cv2.Sobel(smooth, -1, *order)).astype(np.int16) for order in ((1, 0), (0, 1)))
        edges = cv2.Canny(dx, dy, 8 * self.edge_slope, 16 * self.edge_slope, L2gradient=True)
        response = cv2.cornerHarris(smooth, 5, 3, 0.05)
        is_local_maximum = response == cv2.dilate(response, np.ones((7, 7), np.uint8))
        peaks = is_local_maximum & (response > max(0.02 * response.max(), 50))
        corners = cv2.connectedComponentsWithStats(peaks.view(np.uint8))[3][1:]
        hough = cv2.HoughLinesP(edges, 1, np.pi / 90, 15, minLineLength=15, maxLineGap=2)
        graphs = link_edges(edges, deviation=3, shortest_line=5, shortest_graph=10)
        return graphs, corners, np.empty((0, 2, 2)) if hough is None else hough.reshape(-1, 2, 2)


def region_features(mask: np.ndarray) -> np.ndarray:
    """Five measures of each of the three largest 8-connected blobs (0 if missing), the blob count and the area."""
    count, labels, boxes, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
    shapes = np.zeros((3, len(_SHAPE)))
    for shape, label in zip(shapes, 1 + np.argsort(-boxes[1:, cv2.CC_STAT_AREA], kind="stable"), strict=False):
        x, y, width, height, area = boxes[label]
        blob = (labels[y : y + height, x : x + width] == label).view(np.uint8)
        (outline,), _ = cv2.findContours(blob, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        filled, convex = (
            cv2.drawContours(blob.copy(), [polygon], 0, 1, cv2.FILLED).sum()
            for polygon in (outline, cv2.convexHull(outline))
        )
        moments = cv2.moments(blob)
        minor, major = np.linalg.eigvalsh([[moments["mu20"], moments["mu11"]], [moments["mu11"], moments["mu02"]]])
        shape[:] = area, cv2.arcLength(outline, True), filled, convex, np.sqrt(1 - minor / major) if major else 0
    return np.append(shapes, [count - 1, boxes[1:, cv2.CC_STAT_AREA].sum()])
