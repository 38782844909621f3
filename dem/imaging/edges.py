"""Fit straight lines to the edges of an image, and link the lines into graphs."""

from dataclasses import dataclass

import cv2
import numpy as np

from dem.imaging.arrays import kernel

_NEIGHBOURS = (0, 1), (1, 0), (0, -1), (-1, 0), (1, 1), (1, -1), (-1, -1), (-1, 1)  # the nearest first
_CORNER_GAP = 6  # pixels by which the ends of two lines may miss each other at a corner


@dataclass(frozen=True)
class EdgeGraphs:
    """Straight lines along the edges of an image.

    Attributes:
        lines: (N, 2, 2), both ends as x, y.
        graph: For each line, which connected edge it belongs to.
        cyclic: The graphs that enclose an area.
    """

    lines: np.ndarray
    graph: np.ndarray
    cyclic: set[int]

    @property
    def lengths(self) -> np.ndarray:
        return np.linalg.norm(self.lines[:, 1] - self.lines[:, 0], axis=1)

    def corner_count(self) -> int:
        """Count the pairs of lines in one graph whose ends meet at 60 to 120 degrees."""
        directions = (self.lines[:, 1] - self.lines[:, 0]) / self.lengths[:, None]
        is_square = np.abs(directions @ directions.T) <= 0.5 + 1e-9
        a, b = np.nonzero(np.triu(is_square & (self.graph[:, None] == self.graph)))
        gaps = np.linalg.norm(self.lines[a, :, None] - self.lines[b, None], axis=3)
        return int((gaps <= _CORNER_GAP).any(axis=(1, 2)).sum())


def link_edges(edges: np.ndarray, deviation: float, shortest_line: float, shortest_graph: float) -> EdgeGraphs:
    """Fit lines to within `deviation` pixels of thin uint8 `edges`, and drop short lines and short lone graphs."""
    _, component = cv2.connectedComponents(edges)
    points, ends = _trace(np.pad(edges > 0, 1))
    lines, graph = [np.empty((0, 2, 2))], []
    for chain in np.split(points, ends[:-1]):
        if len(chain) > shortest_line / 2:
            closed = len(chain) > 8 and np.abs(chain[0] - chain[-1]).max() <= 2
            vertices = cv2.approxPolyDP(chain, deviation, bool(closed))[:, 0]
            path = np.vstack([vertices, vertices[:1]]) if closed and len(vertices) > 2 else vertices
            lines.append(np.stack([path[:-1], path[1:]], axis=1))
            graph += [component[chain[0, 1], chain[0, 0]]] * (len(path) - 1)
    found = EdgeGraphs(np.concatenate(lines), np.array(graph, int), set())
    lengths = np.where(found.lengths >= shortest_line, found.lengths, 0)
    keep = (lengths > 0) & (np.bincount(found.graph, lengths)[found.graph] >= shortest_graph)

    outlines, nesting = cv2.findContours(edges, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    holes = [outline for index, outline in enumerate(outlines) if nesting[0, index, 3] >= 0]
    with_holes = {
        int(component[hole[0, 0, 1], hole[0, 0, 0]]) for hole in holes if cv2.contourArea(hole) > deviation**2
    }
    return EdgeGraphs(found.lines[keep], found.graph[keep], with_holes & set(found.graph[keep].tolist()))


@kernel
def _trace(unvisited: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Follow and clear the edges of a padded mask. Returns all points as x, y, and where each chain ends."""
    points, ends, count = np.empty((unvisited.sum(), 2), np.int32), [], 0
    for start_y, start_x in np.argwhere(unvisited):
        if not unvisited[start_y, start_x]:
            continue
        first = count
        unvisited[start_y, start_x], points[count] = False, (start_x - 1, start_y - 1)
        count += 1
        for _ in range(2):  # the start may lie inside a chain, so walk both ways
            points[first:count] = points[first:count][::-1].copy()
            y, x, moved = start_y, start_x, True
            while moved:
                moved = False
                for dy, dx in _NEIGHBOURS:
                    if unvisited[y + dy, x + dx]:
                        y, x, moved = y + dy, x + dx, True
                        unvisited[y, x], points[count] = False, (x - 1, y - 1)
                        count += 1
                        break
        ends.append(count)
    return points, np.array(ends)
