"""`python -m dem.fetch [NAME ...]`: download pretrained weights, for machines without a network."""

import argparse
import sys

from dem.nn.backbone import CONVNEXT, DENSENET, DINOV2, Backbone
from dem.runs.errors import DemError


def main() -> None:
    parser = argparse.ArgumentParser("python -m dem.fetch", description="Download weights and print where they are.")
    parser.add_argument(
        "names",
        nargs="*",
        default=[DENSENET.name, DINOV2.name, CONVNEXT.name],
        help="timm models (default: %(default)s)",
    )
    try:
        for name in parser.parse_args().names:
            print(Backbone(name=name).fetch())
    except DemError as error:
        sys.exit(f"Error: {error}")


if __name__ == "__main__":
    main()
