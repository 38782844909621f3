"""The radial profiles, as a figure and in words."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from dem.evaluation.profiles import Profiles
from dem.features.radial import RINGS
from dem.report.effects import clearest_first
from dem.report.label_style import LabelStyle
from dem.report.names import capitalised, term_name
from dem.report.plots import draw_means, in_view, shifts
from dem.report.style import Figures, panels
from dem.report.wording import listing, p_phrase
from dem.statistics.design import ALPHA

_MEASURES = {"grey": "intensity", "foreground": "foreground fraction", "lcfd": "LCFD", "contrast": "contrast"}
_UNITS = {"grey": " (grey levels)", "contrast": " (grey levels²)"}


def profile_figures(profiles: Profiles | None, label_style: LabelStyle) -> Figures:
    return {"radial": partial(_figure, profiles, label_style)} if profiles else {}


def ring_findings(profiles: Profiles | None, main_tests: pd.DataFrame) -> list[str]:
    """A paragraph on the rings in which variants differ. It adds a caveat for what the `main_tests` did not find."""
    if not profiles or profiles.tests is None:
        return []
    found, tests = set(main_tests.term[main_tests.p_adjusted < ALPHA]), profiles.tests
    leads = [term for term in tests.term[tests.p_adjusted < ALPHA].unique() if term not in found]
    tests = tests[tests.term.isin([*found, *leads]) & (tests.smallest_p < ALPHA)]
    places = {str(term): _where(rows) for term, rows in tests.groupby("term", sort=False)}
    if not places:
        return []
    start = f"From the centre (ring 1) to the outline (ring {RINGS}),"
    if profiles.tests.term.nunique() == 1:
        sentence, subject = f"{start} the variants differ in {places.popitem()[1]}.", "that"
    else:
        effects = [f"{term_name(term)} shows in {place}" for term, place in places.items()]
        sentence, subject = f"{start} {'; '.join(effects)}.", listing(map(term_name, leads or places))
    caveat = f" The main test did not find {subject}, and the rings are one more chance of a false alarm: confirm it."
    return [sentence + caveat if leads else sentence]


def ring_table(tests: pd.DataFrame) -> pd.DataFrame:
    """The adjusted p-values of the ring tests, with a column for each ring."""
    tests = tests.assign(term=tests.term.map(term_name), measure=tests.measure.map(_MEASURES).map(capitalised))
    table = tests.set_index(["term", "measure", "ring"]).p_adjusted.unstack(sort=False).rename(columns=str)
    return table.reset_index().drop(columns="term" if tests.term.nunique() == 1 else [])


def _where(tests: pd.DataFrame) -> str:
    """A phrase that names the rings in which the `tests` of one term are significant."""
    found = tests[tests.p_adjusted < ALPHA]
    if found.empty:
        return f"no single ring (least adjusted {p_phrase(tests.p_adjusted.min())})"
    rings, best = sorted(set(found.ring)), clearest_first(found)
    if len(rings) == 1:
        return f"ring {rings[0]} alone, by {listing(found.measure.map(_MEASURES))}"
    named = "every ring" if len(rings) == RINGS else f"rings {listing(rings)}"
    return f"{named}, most in the {_MEASURES[best.measure.iloc[0]]} of ring {best.ring.iloc[0]}"


def _figure(profiles: Profiles, label_style: LabelStyle) -> Figure:
    labels = [label for label in label_style.labels if label in set(profiles.means.label)] or [""]
    figure, axes = panels(len(_MEASURES), 4 if len(labels) <= 4 else 2, 2.3)
    rings, tests = np.arange(RINGS) + 1, profiles.tests
    for panel, (measure, name) in zip(axes, _MEASURES.items(), strict=True):
        means = profiles.means[profiles.means.measure == measure]
        for label, shift in zip(labels, shifts(len(labels), room=0.5), strict=True):
            draw_means(panel, rings + shift, means[means.label == label], label_style.line_options(label))
        if tests is not None:
            for ring in set(tests.ring[(tests.measure == measure) & (tests.p_adjusted < ALPHA)]):
                panel.text(ring, 0.95, "*", transform=panel.get_xaxis_transform(), ha="center", fontsize=10)
        panel.set_xticks(rings, ["1\ncentre", *map(str, rings[1:-1]), f"{RINGS}\nrim"])
        panel.set(xlabel="Ring", ylabel=capitalised(name) + _UNITS.get(measure, ""), xlim=(0.6, RINGS + 0.4))
        bottom, top = in_view(means)
        panel.set_ylim(max(bottom, 0), top + 0.06 * (top - bottom))  # with room for the stars
    if len(labels) > 1:
        label_style.add_legend(figure, labels)
    return figure
