"""The report of the routine measurements."""

from dataclasses import dataclass
from functools import partial

import pandas as pd

from dem.data.images import IDENTITY, ImageSet
from dem.evaluation.checks import Checks
from dem.evaluation.profiles import Profiles
from dem.report.cautions import design_limits, image_cautions, other_cause, unreachable_pairs
from dem.report.descriptions import described, in_a_sentence, with_words
from dem.report.effects import clearest_first, effect_figures, term_findings, trend_findings
from dem.report.label_style import LabelStyle
from dem.report.names import measurement_name, measurement_unit
from dem.report.page import Figures, data_tables, publish
from dem.report.profiles import profile_figures, ring_findings
from dem.report.regions import region_figures
from dem.report.wording import basis, cannot_tell, counted, if_simulated, listing, number_doubts, p_phrase
from dem.runs.folder import Run
from dem.statistics.design import ALPHA, Design
from dem.statistics.distinctions import of_variants
from dem.statistics.effects import Effects
from dem.studies.measurement.figures import most_strips, strips


@dataclass(frozen=True)
class Measurements:
    """All that the measurement report shows. `values` has a row for each row of `specimens`.

    Attributes:
        effects: The tests and means of the variants; None without variants.
        contrasts, pairs: The tests of each variant against the control, or without a control, of each pair.
    """

    images: ImageSet
    checks: Checks
    specimens: pd.DataFrame
    values: pd.DataFrame
    design: Design
    profiles: Profiles | None
    effects: Effects | None = None
    contrasts: pd.DataFrame | None = None
    pairs: pd.DataFrame | None = None


def publish_measurement(run: Run, result: Measurements) -> list[str]:
    """Write the report and its tables, and return its finding."""
    images, checks, design = result.images, result.checks, result.design
    measurements, effects, profiles = result.values, result.effects, result.profiles
    label_style = LabelStyle.of(run.config, images)
    shown = clearest_first(effects.tests).measurement.unique() if effects else measurements.columns
    plotted = measurements.loc[:, measurements.columns.isin(shown[: most_strips(label_style)])]
    measured = f"{counted(measurements.shape[1], 'feature')} of {counted(len(images), 'image')}"
    finding = [f"Measured {measured}. There are no variants to compare."]
    cautions = image_cautions(images, checks, label_style.name)
    means = effects.means if effects else None
    figures: Figures = {"measurements": partial(strips, plotted, result.specimens, design, means, label_style)}
    figures |= profile_figures(profiles, label_style) | region_figures(images, label_style)
    tables = data_tables(images, checks) | (profiles.tables(result.specimens[IDENTITY]) if profiles else {})
    context = dict(vars(result))
    if effects:
        distinctions = with_words(of_variants(effects))
        finding = _finding(effects, checks, label_style) + trend_findings(effects)
        finding += in_a_sentence(distinctions, label_style) + ring_findings(profiles, effects.tests)
        if result.contrasts is not None and design.can_tell:
            finding += _against_control(result.contrasts, run.config["data"]["control"], effects.tests, label_style)
        cautions = design_limits(design, label_style.name) + number_doubts(images) + cautions
        figures |= effect_figures(effects, label_style)
        tables |= effects.tables() | {"descriptions": distinctions}
        context["descriptions"] = described(distinctions, "variants", label_style)
    if empty := int(measurements.dropna(axis=1, how="all").isna().any(axis=1).sum()):
        cautions.append(
            f"Some cells of {counted(empty, 'droplet')} are empty, for want of foreground, an outline or enough room."
        )
    finding[0] = if_simulated(images.simulated) + finding[0]
    tables |= {name: context[name] for name in ("contrasts", "pairs") if context[name] is not None}
    run.write_tables(tables)
    context |= {"count": measurements.shape[1], "plotted": plotted.shape[1]}
    context |= {"finding": finding, "cautions": cautions, "tables": tables}
    return publish(run, "measurement/report.html", figures, context, label_style)


def _finding(effects: Effects, checks: Checks, label_style: LabelStyle) -> list[str]:
    tests, design = effects.tests, effects.factorial.design
    found = tests[tests.p_adjusted < ALPHA]
    if effects.factorial.interaction:
        summary, details = term_findings(effects, tests)
        return [summary + ("" if found.empty else other_cause(checks)), details]
    if not design.can_tell:
        return [cannot_tell(design)]
    if not (tests.smallest_p < ALPHA).any():
        return ["The design cannot tell whether the variants differ: no measurement varies over enough of its units."]
    best = clearest_first(tests).iloc[0]
    size = f"partial η² = {best.eta_squared:.2f}" if len(design.counts) > 1 else f"η² = {best.eta_squared:.2f}"
    name = measurement_name(best.measurement)
    figures = f"{name} (adjusted {p_phrase(best.p_adjusted)}, {size}; {basis(design.tested)})"
    if found.empty:
        detectable = f"{best.detectable:.2g} {measurement_unit(best.measurement, label_style.length)}".strip()
        return [
            f"No measurement differs significantly between the variants. The nearest is {figures}.",
            f"That does not show that they are equal: in {name}, this design would find a difference "
            f"of about {detectable} between two variants four times in five.",
        ]
    who = "These droplets differ from variant to variant" if design.by == "droplet" else "The variants differ"
    extent = f"{len(found)} of {counted(len(tests), 'measurement')}"
    return [f"{who} in {extent}, most clearly in {figures}.{other_cause(checks)}"]


def _against_control(contrasts: pd.DataFrame, control: str, tests: pd.DataFrame, label_style: LabelStyle) -> list[str]:
    """Name the variants that differ from the control, and count the pairs that cannot be tested."""
    apart, finding = contrasts.label[contrasts.p_adjusted < ALPHA].unique(), []
    if len(apart) or (tests.p_adjusted < ALPHA).any():
        named = listing(map(label_style.name, apart)) if len(apart) else "no single variant"
        finding.append(f"Different from the control, {label_style.name(control)}, in a test of that pair: {named}.")
    return finding + unreachable_pairs(contrasts.groupby("label").smallest_p.min().fillna(1))
