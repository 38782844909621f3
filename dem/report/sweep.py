"""The summary of a sweep: each setting over its seeds."""

import json
from functools import partial
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.metrics import adjusted_rand_score

from dem.report.page import publish
from dem.report.style import INK, name_rows, panels, wrapped
from dem.report.wording import if_simulated
from dem.runs.folder import Run
from dem.runs.jobs import Job

_SHOWN = {
    "accuracy": "Accuracy",
    "mae": "Mean error",
    "holdout_accuracy": "Held-out accuracy",
    "variants_r2": "R²",
    "variants_differ_p": "p",
    "n_unrecognised": "Unrecognised pixels",
}


def publish_sweep(run: Run, jobs: list[Job]) -> list[str]:
    """Write `jobs.csv`, `sweep.csv` and the report, and return its finding."""
    settings = pd.DataFrame(job.settings for job in jobs).reindex(range(len(jobs)))
    varied = settings.loc[:, settings.nunique() > 1]
    names = [" ".join(f"{k}={row[k]}" for k in varied if k != "seed") or "as given" for _, row in varied.iterrows()]
    results = pd.DataFrame(
        json.loads((run.folder / job.folder / "metrics.json").read_bytes()) if job.folder else {} for job in jobs
    )
    metrics = results.reindex(range(len(jobs))).select_dtypes("number")
    errors = [None if job.folder else job.error or "It was stopped, or never started." for job in jobs]
    table = pd.DataFrame(
        {"job": [job.number for job in jobs], "setting": names, "folder": [job.folder for job in jobs], "error": errors}
    )
    table = table.join([varied, results.filter(["pipeline"]), metrics])

    by_setting = table.groupby("setting", sort=False)
    summary = pd.DataFrame({"finished": by_setting.folder.count(), "failed": by_setting.error.count()})
    if "pipeline" in table:
        summary["pipeline"] = by_setting.pipeline.agg(lambda kept: ", ".join(kept.dropna().unique()))
    spread: dict[str, pd.Series] = {}
    for name in metrics:
        spread |= {f"{name}_mean": by_setting[name].mean(), f"{name}_sd": by_setting[name].std()}
    stability = by_setting.folder.agg(lambda folders: _stability([run.folder / name for name in folders.dropna()]))
    summary = summary.assign(**spread, cluster_stability=stability.astype(float)).reset_index()
    run.write_table("jobs.csv", table)
    run.write_table("sweep.csv", summary)

    shown = {name: title for name, title in _SHOWN.items() if name in metrics}
    simulated = "simulated" in results and bool(results.simulated.dropna().any())
    failed = table[table.error.notna()]
    finished = f"{len(jobs) - len(failed)} of {len(jobs)} jobs finished, in {len(summary)} settings."
    finding = [if_simulated(simulated) + finished]
    if pd.notna(agreement := summary.cluster_stability.mean()):
        finding.append(f"Between seeds, the droplets' main clusters agree to {agreement:.2f} (adjusted Rand index).")
    cautions = [f"Job {row.job} failed: {row.error}" for row in failed.itertuples()]
    context = {"jobs": table, "summary": summary, "shown": shown}
    context |= {"finding": finding, "cautions": cautions, "simulated": simulated}
    return publish(run, "sweep.html", {"metrics": partial(_strips, table, shown)} if shown else {}, context)


def _stability(folders: list[Path]) -> float:
    """The mean adjusted Rand index between runs. It compares each droplet's main cluster, as patches vary by seed."""
    files = [folder / "patches.csv" for folder in folders if (folder / "patches.csv").exists()]
    tables = (pd.read_csv(file, usecols=["path", "cluster"]) for file in files)
    main = [pd.crosstab(table.path, table.cluster).idxmax(axis=1) for table in tables]
    indices = [adjusted_rand_score(*a.align(b, join="inner")) for a, b in combinations(main, 2)]
    return float(np.mean(indices)) if indices else np.nan


def _strips(jobs: pd.DataFrame, shown: dict[str, str]) -> Figure:
    """Plot each metric in a panel, with a row for each setting and a dot for each seed."""
    row, names = pd.factorize(jobs.setting)
    figure, axes = panels(len(shown), 4, 0.9 + 0.22 * len(names), sharey=True)
    for panel, (name, title) in zip(axes, shown.items(), strict=True):
        panel.scatter(jobs[name], row, s=16, alpha=0.7, color=INK)
        name_rows(panel, [wrapped(setting, 44) for setting in names])
        panel.set_xlabel(title)
        panel.locator_params(axis="x", nbins=3)
    return figure
