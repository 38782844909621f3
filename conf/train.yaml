defaults:
  - common
  - experiment: vaq
  - protocol: ours
  - optional protocol/changes: ${experiment}_${protocol}
  - _self_

hydra:
  help:
    header: |
      Usage: python -m dem.train experiment=NAME data.root=DIR [key=value ...]

      DIR holds a subfolder of images for each variant. With no data, the experiment runs on its simulator.

        experiment=vaq    do the variants differ, in which textures, and how fractal are those?
        protocol=paper    the published procedure, for comparison
