"""Simulated photographs of kinds that labs have, each with the true mask of its deposit."""

import cv2
import numpy as np

SHAPE = 300, 400
Y, X = np.indices(SHAPE)


def grain(rng, size):
    values = cv2.GaussianBlur(rng.normal(size=SHAPE), (0, 0), size)
    return values / values.std()


def distance(x=200, y=150):
    return np.hypot(X - x, Y - y)


def crystals(rng, count, within=None, side=7):
    """Squares that do not touch the frame."""
    mask = np.zeros(SHAPE, np.uint8)
    places = np.argwhere(
        (np.minimum(X, 399 - X) > 15) & (np.minimum(Y, 299 - Y) > 15) & (True if within is None else within)
    )
    for y, x in places[rng.integers(len(places), size=count)].tolist():
        corners = cv2.boxPoints(((x, y), (side * rng.uniform(1, 2),) * 2, rng.uniform(0, 90)))
        cv2.fillConvexPoly(mask, corners.astype(np.int32), 1)
    return mask.view(bool)


def covering(rng, share, size=2):
    values = grain(rng, size)
    return values > np.quantile(values, 1 - share)


def drop(rng, share=0.25, radius=110):
    """A rim with texture inside."""
    from_centre = distance(*rng.uniform(-12, 12, 2) + np.array([200, 150]))
    return (abs(from_centre - radius) < 3) | ((from_centre < radius) & covering(rng, share))


def photograph(rng, deposit, substrate=40, contrast=130, light=1, noise=2):
    """Crystals vary in brightness, and the substrate does not."""
    sharp = substrate + contrast * deposit * (1 + 0.18 * grain(rng, 2.5))
    seen = cv2.GaussianBlur(sharp * light, (0, 0), 0.7) + rng.normal(0, noise, SHAPE)
    return seen.clip(0, 255).astype(np.uint8)


def dark_field(rng, deposit, **options):
    return photograph(rng, deposit, **options), deposit


def bright_field(rng, deposit, **options):
    return photograph(rng, deposit, substrate=205, contrast=-120, **options), deposit


VIGNETTE = 1 - 0.55 * (distance() / 250) ** 2
WELL = cv2.GaussianBlur(np.where(distance() < 142, 1, 0.1), (0, 0), 2)
WELL_IN_A_LIT_PLATE = np.where(distance() > 185, 0.9, WELL)
FIELD_STOP = distance() < 146

# For each kind: how to make an image, the polarity, and whether the deposit has an outline.
KINDS = {
    "drops in a dark field": (lambda rng: dark_field(rng, drop(rng)), "bright", True),
    "drops in a bright field": (lambda rng: bright_field(rng, drop(rng)), "dark", True),
    "confluent drops": (lambda rng: dark_field(rng, drop(rng, share=0.8)), "bright", True),
    "confluent drops in a bright field": (lambda rng: bright_field(rng, drop(rng, share=0.8)), "dark", True),
    "bare rings": (lambda rng: dark_field(rng, drop(rng, share=0.005)), "bright", True),
    "drops under a vignette": (lambda rng: bright_field(rng, drop(rng), light=VIGNETTE), "dark", True),
    "drops in a dark well": (lambda rng: bright_field(rng, drop(rng, radius=90), light=WELL), "dark", True),
    "dim drops": (lambda rng: dark_field(rng, drop(rng), substrate=8, contrast=30, noise=1), "bright", True),
    "noisy drops": (lambda rng: dark_field(rng, drop(rng), noise=8), "bright", True),
    "a single crystal": (lambda rng: dark_field(rng, crystals(rng, 1, side=14)), "bright", False),
    "a few crystals": (lambda rng: dark_field(rng, crystals(rng, 4)), "bright", False),
    "many crystals": (lambda rng: dark_field(rng, crystals(rng, 30)), "bright", False),
    "crystals in a bright field": (lambda rng: bright_field(rng, crystals(rng, 12)), "dark", False),
    "crystals under a vignette": (lambda rng: bright_field(rng, crystals(rng, 12), light=VIGNETTE), "dark", False),
    "crystals on pure black": (lambda rng: dark_field(rng, crystals(rng, 12), substrate=-10), "bright", False),
    "crystals on pure white": (
        lambda rng: (255 - (pair := dark_field(rng, crystals(rng, 12), substrate=-10))[0], pair[1]),
        "dark",
        False,
    ),
    "crystals in a dark well": (
        lambda rng: bright_field(rng, crystals(rng, 12, distance() < 120), light=WELL),
        "dark",
        True,
    ),
    "crystals in a well of a lit plate": (
        lambda rng: bright_field(rng, crystals(rng, 12, distance() < 120), light=WELL_IN_A_LIT_PLATE),
        "dark",
        True,
    ),
    "crystals behind a field stop": (
        lambda rng: ((pair := bright_field(rng, crystals(rng, 12, distance() < 120)))[0] * FIELD_STOP, pair[1]),
        "dark",
        True,
    ),
    "close-ups of a sparse deposit": (lambda rng: dark_field(rng, covering(rng, 0.1)), "bright", False),
    "close-ups of a dense deposit": (lambda rng: dark_field(rng, covering(rng, 0.35, 3)), "bright", False),
    "dense close-ups in a bright field": (lambda rng: bright_field(rng, covering(rng, 0.35, 3)), "dark", False),
    "close-ups of a confluent deposit": (lambda rng: dark_field(rng, covering(rng, 0.8, 3)), "bright", False),
    "confluent close-ups in a bright field": (lambda rng: bright_field(rng, covering(rng, 0.8, 3)), "dark", False),
}


def make(kind, count=6, seed=0):
    """Pairs of an image and its true deposit."""
    return [KINDS[kind][0](np.random.default_rng([seed, number])) for number in range(count)]
