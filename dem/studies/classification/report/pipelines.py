"""Plain titles for pipelines, and the sentences that the classification and regression reports share."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from dem.evaluation.leaderboard import Leaderboard
from dem.features.deep import Deep
from dem.features.family import Family, of_each_kind
from dem.features.presets import FAMILIES
from dem.report.names import capitalised
from dem.statistics.design import ALPHA
from dem.studies.classification.findings import Classification

_NETWORKS = {"densenet121": "DenseNet121", "vit_small_patch14_dinov2": "DINOv2", "convnext_tiny": "ConvNeXt-T"}
_POOLINGS = {"plain": "embedding", "texture": "texture", "radam": "RADAM"}
_FAMILIES = {
    "glcm": "GLCM",
    "fractal": "fractal measures",
    "radial": "rings and shape",
    "lbp": "LBP",
    "lbp16": "LBP of 16 points",
    "gabor": "Gabor filters",
    "crystal_regions": "crystal regions",
    "crystal_lines": "crystal lines",
    "border": "the image corners",
}
_CLASSIFIERS = {
    "logistic": "logistic regression",
    "ridge": "ridge regression",
    "nearest": "the nearest neighbour",
    "weighted_nearest": "the weighted nearest neighbour",
    "tree": "a decision tree",
    "forest": "a random forest",
}
_MOST_NAMED = 3  # feature families in the title of a pipeline


def in_plain_words[T: Leaderboard](result: Classification[T], classifiers: Mapping[str, Any]) -> Classification[T]:
    """Replace the name of each pipeline by a title, such as "a random forest on GLCM". `classifiers` are settings."""
    table, curve = result.leaderboard.table, result.learning_curve
    titles = {
        row.Index: _title(row.features, row.classifier, result.families, classifiers) for row in table.itertuples()
    }
    uses = Counter(titles.values())
    titles = {name: f"{title} ({name})" if uses[title] > 1 else title for name, title in titles.items()}
    return replace(
        result,
        leaderboard=result.leaderboard.renamed(titles),
        candidates=[titles[name] for name in result.candidates],
        champions={kind: titles[name] for kind, name in result.champions.items()},
        learning_curve=None if curve is None else curve.assign(pipeline=curve.pipeline.map(titles)),
    )


def family_titles(families: Mapping[str, Family]) -> dict[str, str]:
    return {name: _family_title(name, family) for name, family in families.items()}


def _family_title(name: str, family: Family) -> str:
    """The plain name of a feature family. A user's own family keeps its name."""
    if isinstance(family, Deep):
        return f"{_network(family.backbone.name)} {'fine detail' if family.zoom > 1 else _POOLINGS[family.pooling]}"
    if family.kind == "gabor_centred":
        return f"centred Gabor ({family.model_dump()['scales']} scales)"
    return _FAMILIES.get(name, name) if name in FAMILIES and not family.is_users else name


def _network(name: str) -> str:
    architecture = name.partition(".")[0]
    return _NETWORKS.get(architecture, architecture)


def _title(features: str, classifier: str, families: Mapping[str, Family], classifiers: Mapping[str, Any]) -> str:
    if features == "pixels":
        return f"fine-tuned {_network(classifiers[classifier]['backbone']['name'])}"
    method = _CLASSIFIERS.get(classifier, classifier) if "kind" in classifiers[classifier] else classifier
    return f"{method} on {_features_title(tuple(features.split('+')), families)}"


def _features_title(names: tuple[str, ...], families: Mapping[str, Family]) -> str:
    """One title for the feature families that a pipeline combines, such as "all CNN features"."""
    used = [families[name] for name in names]
    kinds = {members: f"{kind.replace('cnn', 'CNN')} " for kind, members in of_each_kind(families).items()}
    kinds[tuple(families)] = ""
    if len(names) > _MOST_NAMED and names in kinds:
        return f"all {kinds[names]}features"
    networks = [_network(family.backbone.name) for family in used if isinstance(family, Deep)]
    if len(networks) == len(used) > 1:
        return f"{' + '.join(dict.fromkeys(networks))} features"
    return " + ".join(map(_family_title, names, used))


def template_context(result: Classification[Any], score_format: str) -> dict[str, Any]:
    """The variables of `pipelines.html`. `score_format` is the format specification of a score."""
    table = result.leaderboard.table
    rows = table.assign(title=table.index.map(capitalised), key=table.features + "/" + table.classifier)
    titles, weights = family_titles(result.families), {}
    for title, values in result.leaderboard.family_weights.items():
        weights[title] = pd.Series(values, [titles[name] for name in table.features[title].split("+")])
    return vars(result) | {
        "kept": result.kept,
        "kept_row": rows.loc[result.kept],
        "rows": rows,
        "weights": weights,
        "family_titles": titles,
        "outlook": _outlook(result, score_format),
    }


def cnn_or_handcrafted(result: Classification[Any], as_text: Callable[[float], str]) -> list[str]:
    """Compare the best CNN pipeline with the best handcrafted one, if both kinds took part."""
    leaderboard, titles = result.leaderboard, list(result.champions.values())
    if len(titles) < 2:
        return []
    cnn, handcrafted = (f"{as_text(leaderboard.table[leaderboard.measure][title])} ({title})" for title in titles)
    p = leaderboard.pairs.p_holm[leaderboard.pairs.a.isin(titles) & leaderboard.pairs.b.isin(titles)].item()
    verdict = "The gap is significant." if p < ALPHA else "These cannot be told apart."
    return [f"The best CNN pipeline gives {cnn}, and the best handcrafted one {handcrafted}. {verdict}"]


def _outlook(result: Classification[Any], score_format: str) -> list[str]:
    """Say what the last step of each learning curve gained."""
    if result.learning_curve is None:
        return []
    steps = []
    for kind, rows in result.learning_curve.groupby("kind"):
        if len(rows) > 1:
            (fewer, more), (before, after) = rows.trained_on[-2:], rows[result.leaderboard.measure][-2:]
            steps.append(
                f"From {fewer:.0f} training droplets to {more:.0f}, the best {kind} pipeline went from "
                f"{before:{score_format}} to {after:{score_format}}."
            )
    return steps
