"""Describes each cluster and variant in words such as "denser", from the measurements that set it apart."""

import pandas as pd

from dem.report.label_style import LabelStyle
from dem.report.names import measurement_name, measurement_unit, word_for
from dem.report.wording import amount, listing
from dem.statistics.design import ALPHA

_MOST_WORDS = 3  # for one cluster or variant
_LEAST_GAP = 0.4  # the smallest difference that gets a word, in pooled standard deviations
_MOST_IN_FINDING = 4  # with more variants than this, the finding does not describe them


def with_words(distinctions: pd.DataFrame) -> pd.DataFrame:
    """Add a `word` to the few measurements that set each cluster or variant apart most, significant ones first."""
    table = distinctions.reset_index(drop=True)
    words = [word_for(row.measurement, bool(row.d > 0)) for row in table.itertuples()]
    table = table.assign(word=words, gap=table.d.abs(), is_unsure=table.p_adjusted >= ALPHA)
    ranked = table[table.word.notna() & (table.gap >= _LEAST_GAP)]
    ranked = ranked.sort_values(["is_unsure", "gap"], ascending=[True, False]).drop_duplicates(["of", "name", "word"])
    chosen = ranked.groupby(["of", "name"], observed=True).head(_MOST_WORDS)
    return table.assign(word=chosen.word).drop(columns=["gap", "is_unsure"])


def described(distinctions: pd.DataFrame, kind: str, label_style: LabelStyle) -> pd.DataFrame:
    """A table with the `name` and the `description` of each variant or cluster of one `kind`, such as "variants"."""
    by_name = distinctions[distinctions.of == kind].groupby("name", sort=False, observed=True)
    rows = [(name, _description(measurements, label_style)) for name, measurements in by_name]
    return pd.DataFrame(rows, columns=["name", "description"])


def sure_words(distinctions: pd.DataFrame) -> dict[str, str]:
    """The words for each variant or cluster as one phrase, without those whose test is not significant."""
    sure = distinctions[~(distinctions.p_adjusted >= ALPHA)].dropna(subset="word")
    return {str(name): listing(rows.word) for name, rows in _largest_first(sure).groupby("name", observed=True)}


def in_a_sentence(distinctions: pd.DataFrame, label_style: LabelStyle) -> list[str]:
    """One sentence on how the variants differ from each other; none if they are many or no word is significant."""
    words = sure_words(distinctions[distinctions.of == "variants"])
    labels = [label for label in label_style.labels if label in words]
    if not labels or len(label_style.labels) > _MOST_IN_FINDING:
        return []
    if len(label_style.labels) == 2:
        other = next(label for label in label_style.labels if label != labels[-1])
        return [f"Against {label_style.name(other)}, {label_style.name(labels[-1])} is {words[labels[-1]]}."]
    clauses = [f"{label_style.name(label)} is {words[label]}" for label in labels]
    return [f"Against the others, {'; '.join(clauses)}."]


def _description(rows: pd.DataFrame, label_style: LabelStyle) -> str:
    phrases = []
    for row in _largest_first(rows.dropna(subset="word")).itertuples():
        others = amount(row.others, measurement_unit(row.measurement, label_style.length))
        doubt = "perhaps " if row.p_adjusted >= ALPHA else ""
        phrases.append(f"{doubt}{row.word} ({measurement_name(row.measurement)} {amount(row.mean)} against {others})")
    return "; ".join(phrases) or "close to the others in every measure"


def _largest_first(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.sort_values("d", key=abs, ascending=False)
