"""How many days, groups or droplets a new study needs, in words and as a figure."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from dem.report.names import capitalised, term_name
from dem.report.style import greys, panels
from dem.report.wording import counted, listing
from dem.statistics.measurements import POWER
from dem.statistics.power import Plan, Power


def power_sections(power: Power | None) -> list[dict[str, Any]]:
    """For each term, a `table` of the power with a column for each number of droplets, and the `advice`."""
    if not power:
        return []
    sections = []
    for term, rows in power.table.groupby("term", sort=False):
        cells = [_with_range(row.power, row.low, row.high) for row in rows.itertuples()]
        rows = rows.assign(cell=cells, within=_plan_names(rows, power.by))
        table = rows.pivot(index="replicates", columns="within", values="cell")[rows.within.unique()]
        table = table.rename_axis(f"{power.by}s").reset_index()
        measurement, advice = rows.measurement.iloc[0], " ".join(_advice(power, str(term), rows))
        sections.append({"term": term_name(str(term)), "measurement": measurement, "table": table, "advice": advice})
    return sections


def _percent(share: float) -> str:
    return "over 99%" if share >= 0.995 else f"{share:.0%}"


def _with_range(power: float, low: float, high: float) -> str:
    return _percent(power) if high - low < 0.005 else f"{_percent(power)} ({100 * low:.0f} to {100 * high:.0f})"


def _advice(power: Power, term: str, rows: pd.DataFrame) -> list[str]:
    """Sentences on the power of the pilot's own design, and on how many units reach the usual 80%."""
    plan, units = power.plan, f"{power.by}s"
    pilot = power.at(term, plan)
    advice = [f"The same design again would find it {_percent(pilot.power)} of the time."]
    if pilot.power >= POWER:
        advice.append(f"For an effect half as large, that is {_percent(pilot.power_if_halved)}.")
    if pilot.high - pilot.low > 0.2:
        advice.append(f"A pilot of this size leaves the power anywhere from {pilot.low:.0%} to {_percent(pilot.high)}.")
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
    """Say what twice the units or droplets would give. More units lower all noise, and more droplets only theirs."""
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
    return [f"Single droplets make {noise.droplets:.0%} of the noise: {case}{gains}."]


def power_figure(power: Power) -> Figure:
    """Plot power against replicates: a line for each number of droplets, and a band around the pilot's line."""
    terms, pilot = power.table.groupby("term", sort=False), power.plan
    figure, axes = panels(len(terms), 3, 2.7, sharey=True)
    for panel, (term, rows) in zip(axes, terms, strict=True):
        lines = rows.groupby(_plan_names(rows, power.by), sort=False)
        for colour, (name, line) in zip(greys(len(lines)), lines, strict=True):
            panel.plot(line.replicates, 100 * line.power, ".-", color=colour, label=name, clip_on=False)
            if (line.groups.iloc[0], line.droplets.iloc[0]) == (pilot.groups, pilot.droplets):
                panel.fill_between(line.replicates, 100 * line.low, 100 * line.high, color=colour, alpha=0.15, lw=0)
        panel.axhline(100 * POWER, color="grey", linestyle=":", linewidth=1)
        panel.set(xlabel=f"{power.by.capitalize()}s of each", ylim=(0, 100), xticks=rows.replicates.unique())
        panel.set_title(capitalised(term_name(str(term))) if len(terms) > 1 else "")
    axes[0].set_ylabel("Power (%)")
    if len(lines) > 1:
        figure.legend(*panel.get_legend_handles_labels(), loc="outside upper center", ncols=5)
    return figure


def _plan_names(rows: pd.DataFrame, by: str) -> np.ndarray:
    """Name each plan by what one of its days or groups holds, such as "2 groups of 4 droplets"."""
    if by == "droplet":
        return np.full(len(rows), "power")
    droplets = [counted(count, "droplet") for count in rows.droplets]
    return np.where(rows.groups > 1, rows.groups.astype(str) + " groups of " + droplets, droplets)
