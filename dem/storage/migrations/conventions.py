"""How models of formats 1 and 2 read their images, in today's settings."""

from typing import Any

from dem.storage.migrations.settings import with_public_names


def facts_from_format_2(old: dict[str, Any]) -> dict[str, Any]:
    """All plain values of a model."""
    facts = with_public_names(old)
    if "images" in facts:
        facts["images"] = conventions_from_format_2(facts["images"])
        update_features(facts.get("features", {}))
    return facts


def conventions_from_format_2(old: dict[str, Any]) -> dict[str, Any]:
    """They took each file as a viewer shows it, whole, and needed no rim for an outline."""
    conventions = dict(old)
    is_format_1 = conventions.pop("format_1", False)
    return conventions | {
        "scale": _scale(old["scale"]),
        "reading": {"applies_lut": True, "narrows": False, "trims": False, "finds_scale_bars": not is_format_1},
        "outline_method": "edges" if is_format_1 else "hull",
        "frame_background": is_format_1,
    }


def update_features(features: dict[str, Any]) -> None:
    """In place. The crystals' masks chose between fluorescence and bright field for each image by itself."""
    for family in features.values():
        if family.get("kind") == "crystal_regions" and family.get("field") == "auto":
            family["field"] = "by_image"


def _scale(old: dict[str, Any]) -> dict[str, Any]:
    """Whole numbers had a depth in `bits`, and perhaps a step. Fractions had a `white`, and were rounded."""
    scale = {"black": old["black"], "gain": old.get("gain", 1)}
    if old["bits"]:
        return scale | {"step": old.get("step") or 2 ** (old["bits"] - 8)}
    if old["white"]:
        step = old["white"] / 255
        return scale | {"black": old["black"] - step / 2, "step": step, "whole": False}
    return scale
