"""What the reports of classes and of a number both say of their pipelines."""

from collections.abc import Mapping
from dataclasses import replace

from dem.evaluation.classification import Board, Classification
from dem.evaluation.design import ALPHA
from dem.evaluation.leaderboard import Leaderboard
from dem.features.deep import Deep
from dem.features.family import Family
from dem.report.wording import listing


def network_names(families: Mapping[str, Family]) -> dict[str, str]:
    """New names for the families that are called after one network, and were given another."""
    names: dict[str, str] = {}
    for name, family in families.items():
        network = name.partition("_")[0]
        if isinstance(family, Deep) and network in ("densenet", "dinov2") and network not in family.backbone.name:
            wanted = name.replace(network, family.backbone.name.partition(".")[0], 1)
            taken = wanted in families or wanted in names.values()
            names[name] = f"{wanted}_{len(names) + 1}" if taken else wanted
    return names


def with_names(result: Classification[Board], families: dict[str, str]) -> Classification[Board]:
    """With other names for these `families`."""
    names = {
        str(row.Index): "+".join(families.get(name, name) for name in row.features.split("+")) + f"/{row.classifier}"
        for row in result.leaderboard.table.itertuples()
    }
    renamed = {families.get(name, name): family for name, family in result.families.items()}
    return replace(with_pipeline_names(result, names), families=renamed)


def with_pipeline_names(result: Classification[Board], names: dict[str, str]) -> Classification[Board]:
    curve = result.learning_curve
    return replace(
        result,
        leaderboard=result.leaderboard.renamed(names),
        candidates=[names[name] for name in result.candidates],
        champions={kind: names[name] for kind, name in result.champions.items()},
        learning_curve=None if curve is None else curve.assign(pipeline=curve.pipeline.map(names)),
    )


def against_rivals(leaderboard: Leaderboard, kept: str) -> list[str]:
    rivals = leaderboard.pairs[(leaderboard.pairs.a == kept) | (leaderboard.pairs.b == kept)]
    other, apart = rivals.a.where(rivals.a != kept, rivals.b), rivals.p_holm < ALPHA
    verdicts = {
        "It cannot be told apart from": other[~apart],
        "It is significantly better than": other[apart & (rivals.a == kept)],
        "It is significantly worse than": other[apart & (rivals.b == kept)],
    }
    return [f"{verdict} {listing(names)}." for verdict, names in verdicts.items() if len(names)]


def outlook(result: Classification[Board], form: str) -> list[str]:
    """What the last step of each learning curve gained. `form` formats a score."""
    if result.learning_curve is None:
        return []
    steps = []
    for kind, rows in result.learning_curve.groupby("kind"):
        if len(rows) > 1:
            (fewer, more), (before, after) = rows.trained_on[-2:], rows[result.leaderboard.measure][-2:]
            steps.append(
                f"From {fewer:.0f} training droplets to {more:.0f}, the best {kind} pipeline went from "
                f"{before:{form}} to {after:{form}}."
            )
    return steps
