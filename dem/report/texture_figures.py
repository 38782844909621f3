"""The figures of the texture study, one function each."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Rectangle
from torchvision.utils import make_grid

from dem.data.patches import Patches
from dem.data.pixels import CachedPixels
from dem.evaluation.fractality import BIN, Comparison
from dem.evaluation.texture import VariantFindings
from dem.features.lcfd import lcfd
from dem.imaging.picture import reduced
from dem.report.plots import draw_confusion, draw_points
from dem.report.style import ink_on, line_style, ordered_colours, panels, rows_height, short, show_image

MOST_SHOWN = 12  # clusters in a gallery, variants in the maps, and entries in a legend


def _spread_over(items: Sequence[Any] | np.ndarray) -> list[Any]:
    """All of them, or `MOST_SHOWN` from the first to the last."""
    return [items[place] for place in np.unique(np.linspace(0, len(items) - 1, MOST_SHOWN).round().astype(int))]


def overview(variants: VariantFindings, droplets: pd.DataFrame) -> Figure:
    """Each unit in the embedding that is tested, and each droplet's LCFD against its foreground."""
    figure, (left, right) = panels(2, 2, 2.8)
    design = variants.design
    axes, lengths, _ = np.linalg.svd(variants.embeddings, full_matrices=False)
    explained = lengths**2 / max((lengths**2).sum(), 1e-12)
    draw_points(left, (axes * lengths)[:, :2], design.label, design.labels, legend=False)
    left.set_title(f"Texture of the {design.noun}")
    left.set(xlabel=f"Component 1 ({explained[0]:.0%})", ylabel=f"Component 2 ({explained[1]:.0%})")
    codes = pd.Index(design.labels).get_indexer(droplets.label)
    draw_points(right, droplets[["foreground_fraction", "lcfd_mean"]].to_numpy(), codes, design.labels)
    right.set(title="Droplets", xlabel="Foreground fraction", ylabel="Mean LCFD")
    return figure


def rounds(patches: pd.DataFrame, clusters: int) -> Figure:
    """For each round, the variants of the patches that it predicted against the clusters that it gave them."""
    rows = patches.label if patches.label.nunique() > 1 else "family " + patches.family.astype(str)
    names = rows.unique() if patches.label.nunique() > 1 else sorted(rows.unique())
    numbers = sorted(patches["round"].unique())
    figure, axes = panels(
        len(numbers), 2 if 7 <= clusters <= MOST_SHOWN else 3, 1.2 + rows_height(len(names), 0.25), sharey=True
    )
    for panel, number in zip(axes, numbers, strict=True):
        mine = patches["round"] == number
        counts = pd.crosstab(rows[mine], patches.cluster[mine])
        draw_confusion(panel, counts.reindex(index=names, columns=range(1, clusters + 1), fill_value=0))
        panel.set(title=f"Round {number}", xlabel="Cluster")
    return figure


def gallery(pixels: CachedPixels, number: np.ndarray, noun: str, columns: int = 10, rows: int = 2) -> Figure:
    """Random patches of each cluster or family, all with one contrast."""
    present, rng = _spread_over(np.unique(number)), np.random.default_rng(0)
    rows = rows if len(present) <= MOST_SHOWN // 2 else 1
    chosen = [rng.permutation(np.flatnonzero(number == some))[: rows * columns] for some in present]
    white = max(int(np.quantile(pixels[np.concatenate(chosen)], 0.999)), 1)
    figure, axes = panels(len(present), 1, 0.25 + 0.72 * rows)
    for panel, some, members in zip(axes, present, chosen, strict=True):
        tiles = torch.full((rows * columns, 1, *pixels.shape[1:]), 255, dtype=torch.uint8)
        tiles[: len(members), 0] = torch.from_numpy(pixels[members])
        show_image(panel, make_grid(tiles, columns, padding=3, pad_value=255)[0].numpy(), vmax=white)
        panel.set_title(f"{noun} {some} ({(number == some).sum():,} patches)", loc="left")
    return figure


def histograms(comparisons: dict[str, Comparison]) -> Figure:
    figure, axes = panels(
        len(comparisons),
        4,
        2.4 + 0.14 * min(len(comparisons["CNN clusters"].summary), MOST_SHOWN),
        sharex=True,
        sharey=True,
    )
    for panel, (title, comparison) in zip(axes, comparisons.items(), strict=True):
        table = comparison.histograms
        edges, colours, handles = BIN * np.arange(len(table) + 1), ordered_colours(table.shape[1]), {}
        for index, (name, heights) in enumerate(table.items()):
            if heights.notna().all():
                style = line_style(index) if title == "variants" else {"color": colours[index]}
                handles[str(name)] = panel.stairs(heights, edges, linewidth=1.3, **style)
        named = _spread_over(list(handles)) if handles else []
        panel.legend(
            [handles[name] for name in named], map(short, named), loc="upper center", bbox_to_anchor=(0.5, -0.22)
        )
        panel.set(title=title[0].upper() + title[1:], xlabel="LCFD")
    axes[0].set_ylabel("Share of foreground pixels")
    return figure


def composition(variants: VariantFindings) -> Figure:
    figure, (left, right) = panels(2, 2, 1.4 + rows_height(len(variants.design.labels), 0.3), sharey=True)
    _draw_shares(left, variants.composition, "CNN clusters")
    _draw_shares(right, variants.family_composition, "Label-free families")
    left.invert_yaxis()
    return figure


def _draw_shares(axes: Axes, table: pd.DataFrame, title: str) -> None:
    labels, names = table.label.unique(), table.name.unique()
    shares = 100 * table.share.fillna(0).to_numpy().reshape(len(labels), len(names))
    for share, end, colour in zip(shares.T, shares.cumsum(axis=1).T, ordered_colours(len(names)), strict=True):
        bars = axes.barh(range(len(labels)), share, left=end - share, color=colour, edgecolor="white")
        axes.bar_label(bars, [f"{s:.0f}" if s >= 7 else "" for s in share], label_type="center", color=ink_on(colour))
    axes.set_yticks(range(len(labels)), map(short, labels))
    axes.set(title=title, xlim=(0, 100), xlabel="Share of patches (%)")
    numbers = [name.split()[-1] for name in names]
    axes.legend(
        _spread_over(axes.containers), _spread_over(numbers), loc="upper left", bbox_to_anchor=(1, 1), handlelength=1
    )


def maps(data: Patches, patches: pd.DataFrame, droplets: pd.DataFrame, clusters: int, window: int) -> Figure:
    """Each variant's held-out droplet with the median LCFD: its patches by cluster, and its LCFD map."""
    ranked = droplets[droplets.held_out].sort_values("lcfd_mean")
    shown = _spread_over(sorted(some.index[len(some) // 2] for _, some in ranked.groupby("label")))
    if len(shown) == 1:
        shown = list(ranked.index[[0, len(ranked) // 2, -1]])
    table, colours, size = data.images.table, ordered_colours(clusters), data.sampler.size
    columns = 2 if len(shown) < 4 else 4
    figure, axes = panels(2 * len(shown), columns, 0.3 + 6.4 / columns * (table.height / table.width)[shown].max())
    for left, right, index in zip(axes[::2], axes[1::2], shown, strict=True):
        extent = (0, table.width[index], table.height[index], 0)
        show_image(
            left,
            reduced(data.images.picture(index, data.preparation).shown, 1000),
            short(table.label[index] or table.path[index]),
            extent=extent,
        )
        for patch in patches[data.table.image == index].itertuples():
            colour = colours[patch.cluster - 1]
            left.add_patch(Rectangle((patch.x, patch.y), size, size, fill=False, edgecolor=colour, linewidth=1.3))
            box = {"facecolor": colour, "linewidth": 0, "pad": 1}
            left.text(patch.x, patch.y, patch.cluster, va="top", fontsize=6, color=ink_on(colour), bbox=box)
        step = 1 + max(extent) // 1500
        values = lcfd(data.flat(index).foreground()[None], window)[0, ::step, ::step]
        show_image(right, np.zeros((1, 1)), extent=extent)
        name = short(table.path[index].rpartition("/")[2])
        image = show_image(right, values, name, cmap="viridis", vmax=2, extent=extent)
    figure.colorbar(image, ax=axes, label="LCFD", extend="max", shrink=0.5)
    handles = [Patch(color=colour, label=f"cluster {k}") for k, colour in enumerate(colours, 1)]
    figure.legend(handles=_spread_over(handles), loc="outside lower center", ncols=6)
    return figure
