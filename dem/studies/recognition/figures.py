"""The figures of recognition imaging, one function each."""

import matplotlib
import numpy as np
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from dem.data.scan import Scan
from dem.report.style import HUES, INK, panels, show_image
from dem.studies.recognition.maps import ClassMap
from dem.studies.recognition.settings import Spectra


def overlay(scan: Scan, class_map: ClassMap) -> Figure:
    """The classes on the topography, or on the first component, with the training region outlined."""
    step, colours = _step(class_map), _colours(len(class_map.classes))
    ground = (class_map.components[..., 0] if scan.topography is None else scan.topography)[::step, ::step]
    low, high = _display_range(ground)
    grey = np.nan_to_num((ground - low) / (high - low)).clip(0, 1)[..., None]
    labels = class_map.labels[::step, ::step]
    index = np.searchsorted(class_map.classes, labels).clip(max=len(colours) - 1)
    coloured = np.where(labels[..., None] > 0, colours[index] * (0.7 + 0.3 * grey), 1)
    figure, (left, right) = panels(2, 2, 0.8 + 3.4 * min(labels.shape[0] / labels.shape[1], 2))
    show_image(left, grey[..., 0] * 255, "Component 1" if scan.topography is None else "Topography")
    show_image(right, coloured, "Classes", interpolation="nearest")
    handles: list[Patch | Line2D] = [
        Patch(color=colour, label=f"class {value}") for value, colour in zip(class_map.classes, colours, strict=True)
    ]
    handles.append(Patch(facecolor="white", edgecolor="grey", label="unrecognised"))
    if scan.labels.any():
        marked = np.pad((scan.labels[::step, ::step] > 0).repeat(2, 0).repeat(2, 1), 1)
        y, x = (np.arange(size) / 2 - 0.75 for size in marked.shape)
        right.contour(x, y, marked, [0.5], colors="black", linewidths=0.9 if marked[1:-1, 1:-1].mean() > 0.15 else 0.4)
        handles.append(Line2D([], [], color="black", label="labelled"))
    figure.legend(handles=handles, loc="outside lower center", ncols=6)
    return figure


def class_maps(class_map: ClassMap) -> Figure:
    """A panel for each class, and one for the unrecognised pixels, with those pixels in white."""
    values, step = [*class_map.classes, 0], _step(class_map)
    columns = 4 if len(values) <= 8 else 6
    aspect = min(class_map.labels.shape[0] / class_map.labels.shape[1], 2)
    figure, axes = panels(len(values), columns, 0.3 + 7 / min(columns, len(values)) * aspect)
    for panel, value in zip(axes, values, strict=True):
        mask = (class_map.labels == value) & ~class_map.missing
        title = f"{f'Class {value}' if value else 'Unrecognised'} ({mask.mean():.1%})"
        show_image(panel, mask[::step, ::step] * np.uint8(255), title)
    return figure


def mean_spectra(scan: Scan, spectra: Spectra, labels: np.ndarray, classes: np.ndarray) -> Figure:
    """The mean and deviation of each class's sampled spectra. Complex spectra are shown by their amplitude."""
    name, positions = scan.cube.scale
    figure, (axes,) = panels(1, 1, 2.8)
    if not (np.diff(positions) > 0).all() and not (np.diff(positions) < 0).all():  # a loop, such as bias
        name, positions = f"Step of the {name.partition(' (')[0]} loop", np.arange(len(positions))
    for value, colour in zip(classes, _colours(len(classes)), strict=True):
        if len(values := spectra.cleaned.values[labels == value][:2000] + spectra.cleaning.centre):
            values = np.hypot(*np.hsplit(values, 2)) if scan.cube.is_complex else values
            mean, sd = values.mean(axis=0), values.std(axis=0)
            axes.plot(positions, mean, color=colour, label=f"class {value}", linewidth=1.2)
            axes.fill_between(positions, mean - sd, mean + sd, color=colour, alpha=0.15, linewidth=0)
    axes.set(xlabel=name, ylabel="Amplitude" if scan.cube.is_complex else "Response")
    figure.legend(loc="outside right upper", ncols=1 + len(classes) // 14)
    return figure


def eigenvalues(spectra: Spectra) -> Figure:
    figure, (left, right) = panels(2, 2, 2.2)
    shares = spectra.components.variances / spectra.components.variances.sum()
    numbers = np.arange(len(shares[:40])) + 1
    left.semilogy(numbers, spectra.components.variances[:40], ".-", color=INK)
    left.yaxis.set_major_formatter("{x:g}")
    left.yaxis.set_minor_formatter("")
    right.plot(numbers, 100 * shares.cumsum()[:40], ".-", color=INK)
    left.set(xlabel="Component", ylabel="Eigenvalue")
    right.set(xlabel="Components", ylabel="Variance explained (%)")
    return figure


def components(class_map: ClassMap, spectra: Spectra) -> Figure:
    """A column for each leading component: its eigenvector, its map and its histogram."""
    count, step = class_map.components.shape[2], _step(class_map)
    figure, axes = panels(3 * count, count, 1.4)
    for k in range(count):
        values = class_map.components[::step, ::step, k]
        low, high = _display_range(values)
        axes[k].plot(spectra.components.axes[:, k], color=INK, linewidth=0.8)
        axes[k].set(title=f"Component {k + 1}", xlabel="Band", yticks=[])
        show_image(axes[count + k], values, cmap="viridis", vmin=low, vmax=high)
        axes[2 * count + k].hist(values[np.isfinite(values)], bins=40, range=(low, high), color=INK)
        axes[2 * count + k].set(xlabel="Score", xticks=[], yticks=[])
    return figure


def _colours(count: int) -> np.ndarray:
    """An RGB colour for each class. Past six, no palette suits all colour vision, but `class_maps` needs none."""
    if count > 6:
        return matplotlib.colormaps["tab20"](np.arange(count) % 20)[:, :3]
    return np.array([to_rgb(hue) for hue in HUES[:count]])


def _display_range(values: np.ndarray) -> tuple[float, float]:
    known = values[np.isfinite(values)]
    low, high = np.quantile(known, [0.005, 0.995]) if known.size else (0, 1)
    return low, high if high > low else low + 1


def _step(class_map: ClassMap) -> int:
    """The stride that thins a large map to the 600 pixels that a figure can show."""
    return -(-max(class_map.labels.shape) // 600)
