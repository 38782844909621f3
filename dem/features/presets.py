"""The families that `features=[...]` can name."""

from dem.features.border import Border
from dem.features.colour import Colour
from dem.features.crystal import CrystalLines, CrystalRegions
from dem.features.deep import Deep
from dem.features.family import Family
from dem.features.fractal import Fractal
from dem.features.gabor import CentredGabor, Gabor
from dem.features.glcm import GLCM, PROPERTIES
from dem.features.intensity import Intensity
from dem.features.lbp import LBP
from dem.features.radial import Radial
from dem.features.size import Size
from dem.nn.backbone import CONVNEXT, DINOV2

FAMILIES: dict[str, Family] = {
    "intensity": Intensity(),
    "glcm": GLCM(),
    "fractal": Fractal(),
    "radial": Radial(),
    "colour": Colour(),
    "lbp": LBP(),
    "lbp16": LBP(points=16, radius=2, method="nri_uniform"),
    "gabor": Gabor(),
    "gabor_centred": CentredGabor(),
    "size": Size(),
    "crystal_regions": CrystalRegions(),
    "crystal_lines": CrystalLines(),
    "densenet": Deep(),
    "dinov2": Deep(backbone=DINOV2),
    "convnext": Deep(backbone=CONVNEXT),
    "densenet_texture": Deep(pooling="texture", stages=3, views=2),
    "densenet_stages": Deep(pooling="texture", views=4),
    "densenet_detail": Deep(pooling="texture", stages=3, zoom=2),
    "dinov2_texture": Deep(backbone=DINOV2, pooling="texture"),
    "radam": Deep(backbone=CONVNEXT, pooling="radam"),
    "border": Border(),
}

# The baselines of the texture study. A config chooses them as patch_glcm and patch_gabor.
PATCH_FAMILIES: dict[str, Family] = {
    "glcm": GLCM(properties=PROPERTIES[:4], by_angle=True),
    "gabor": Gabor(size=None, quadrants=False, stride=2),
}


def families(*names: str) -> dict[str, Family]:
    return {name: FAMILIES[name] for name in names}
