"""What the factors do, and how many droplets it takes to show it, in words."""

from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from dem.report import effects_figures as draw
from dem.report.label_style import LabelStyle
from dem.report.names import measurement_name, term_name
from dem.report.page import Figures
from dem.report.wording import basis, counted, listing, p_value
from dem.statistics.design import ALPHA
from dem.statistics.effects import TEXTURE, Effects
from dem.statistics.measurements import POWER
from dem.statistics.model_matrix import testable
from dem.statistics.power import Plan, Power

_MOST_PLOTS = 12


def effect_figures(effects: Effects, label_style: LabelStyle) -> Figures:
    figures: Figures = {"power": partial(draw.power, effects.power)} if effects.power else {}
    factors = effects.factorial.factors
    if len(factors) == 2 or factors[0].numbers:
        shown = clearest_first(effects.tests[effects.tests.measurement != TEXTURE]).measurement.unique()[:_MOST_PLOTS]
        figures["response"] = partial(draw.response, effects.means[effects.means.measurement.isin(shown)], label_style)
    return figures


def term_findings(effects: Effects, tests: pd.DataFrame) -> list[str]:
    """A sentence on all terms of two factors, and one on each. `tests` are those of `effects` that decide."""
    factorial, found, details = effects.factorial, [], []
    for term, rows in tests.groupby("term", sort=False):
        design = testable(factorial.terms[term])
        name = term_name(str(term))
        if not (rows.smallest_p < ALPHA).any():
            reason = "it is not replicated" if not len(design) else "no measurement varies"
            details.append(f"The design cannot test {name}: {reason}.")
            continue
        best, count = clearest_first(rows).iloc[0], (rows.p_adjusted < ALPHA).sum()
        if count:
            found.append(name if len(rows) == 1 else f"{name} ({count} of {counted(len(rows), 'measurement')})")
        subject = "The interaction" if term == factorial.interaction else f"The effect of {name}"
        verdict = f"{subject} is {'' if count else 'not '}significant"
        nearest = f"; it is {'clearest' if count else 'nearest'} in {measurement_name(best.measurement)}"
        where = nearest if len(rows) > 1 else ""
        p = f"{'p' if len(rows) == 1 else 'adjusted p'} {p_value(best.p_adjusted, '= ')}"
        size = f"partial {'R²' if best.measurement == TEXTURE else 'η²'} = {best.eta_squared:.2f}"
        details.append(f"{verdict}{where} ({p}, {size}; {basis(design)}).")
    first, second = (factor.name for factor in factorial.factors)
    who = "These droplets differ" if factorial.design.by == "droplet" else "The preparations differ"
    summary = f"{who} by {listing(found)}." if found else f"No effect of {first} or {second} was found."
    return [summary, " ".join(details)]


def clearest_first(tests: pd.DataFrame) -> pd.DataFrame:
    return tests.sort_values(["p_adjusted", "p", "eta_squared"], ascending=[True, True, False])


def trend_findings(effects: Effects) -> list[str]:
    findings = []
    for name in effects.factorial.trends:
        rows = effects.tests[effects.tests.term == name].dropna(subset="p_trend")
        factor = "the label's value" if name == "label" else name
        if not testable(effects.factorial.trends[name]).can_tell or rows.empty:
            findings.append(f"The design cannot tell whether there is a trend with {factor}.")
            continue
        found = rows[rows.p_trend_adjusted < ALPHA].sort_values(["p_trend_adjusted", "p_trend"], kind="stable")
        trends = [
            f"{_moves(row.measurement, row.trend)} (p {p_value(row.p_trend_adjusted, '= ')})"
            for row in found[:3].itertuples()
        ]
        more = f" In all, {len(found)} measurements have a trend." if len(found) > 3 else ""
        none = f"No steady rise or fall with {factor} was found (p {p_value(rows.p_trend_adjusted.min(), '= ')})."
        findings.append(f"As {factor} rises, {listing(trends)}.{more}" if trends else none)
    return findings


def _moves(measurement: str, trend: float) -> str:
    if measurement == TEXTURE:
        return "the texture shifts steadily"
    return f"{measurement_name(measurement)} {'rises' if trend > 0 else 'falls'}"


def power_context(effects: Effects) -> list[dict[str, Any]]:
    """For each term: its `table` with a column for each number of droplets, and the `advice`."""
    if not (power := effects.power):
        return []
    sections = []
    for term, rows in power.table.groupby("term", sort=False):
        cells = [_with_range(row.power, row.low, row.high) for row in rows.itertuples()]
        rows = rows.assign(cell=cells, within=draw.within_names(rows, power.by))
        table = rows.pivot(index="replicates", columns="within", values="cell")[rows.within.unique()]
        table = table.rename_axis(f"{power.by}s").reset_index()
        section = {"term": term_name(str(term)), "measurement": rows.measurement.iloc[0], "table": table}
        sections.append(section | {"advice": " ".join(_advice(power, str(term), rows))})
    return sections


def _percent(share: float) -> str:
    return "over 99%" if share >= 0.995 else f"{share:.0%}"


def _with_range(power: float, low: float, high: float) -> str:
    return _percent(power) if high - low < 0.005 else f"{_percent(power)} ({100 * low:.0f} to {100 * high:.0f})"


def _advice(power: Power, term: str, rows: pd.DataFrame) -> list[str]:
    plan, units = power.plan, f"{power.by}s"
    own = power.at(term, plan)
    advice = [f"The same design again would find it {_percent(own.power)} of the time."]
    if own.power >= POWER:
        advice.append(f"For an effect half as large, that is {_percent(own.power_if_halved)}.")
    if own.high - own.low > 0.2:
        advice.append(f"A pilot of this size leaves the power anywhere from {own.low:.0%} to {_percent(own.high)}.")
    alike = rows[(rows.groups == plan.groups) & (rows.droplets == plan.droplets)]
    likely, safe = (alike.replicates[alike[column].round(2) >= POWER].min() for column in ("power", "low"))
    if pd.isna(likely):
        advice.append(f"Even {alike.replicates.max()} {units} stay under {POWER:.0%}, unless the pilot understates it.")
    else:
        cautious = f"{safe} do" if pd.notna(safe) else f"even {alike.replicates.max()} may not"
        doubt = "" if safe == likely else f"; if the pilot flatters it, {cautious}"
        advice.append(f"{likely} {units} reach {POWER:.0%}{doubt}.")
    return advice + _what_helps(power, term, plan)


def _what_helps(power: Power, term: str, plan: Plan) -> list[str]:
    """Twice the units halve all noise. Twice the droplets or groups halve only their own."""
    noise, units = power.noise.loc[term], f"{power.by}s"
    if power.by == "droplet":
        return ["More droplets from the same flasks say nothing of other flasks: repeat on several days."]
    if plan.droplets == 1:
        return [f"With one droplet each, the pilot cannot say what more droplets would add. More {units} always help."]
    doubled = {units: replace(plan, replicates=2 * plan.replicates)}
    doubled |= {"groups": replace(plan, groups=2 * plan.groups)} if plan.groups > 1 else {}
    doubled |= {"droplets": replace(plan, droplets=2 * plan.droplets)}
    column, case = ("power", "") if power.at(term, plan).power < 0.95 else ("power_if_halved", "for half the effect, ")
    gains = listing(f"twice the {name} give {_percent(power.at(term, doubled[name])[column])}" for name in doubled)
    if noise.droplets > 2 / 3:
        verdict = f"more droplets help nearly as much as more {units}"
    else:
        verdict = f"more {units} help {'far ' if noise.droplets < 1 / 3 else ''}more than more droplets"
    return [f"Single droplets make {noise.droplets:.0%} of the noise, so {verdict}: {case}{gains}."]
