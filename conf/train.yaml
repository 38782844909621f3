defaults:
  - common
  - experiment: vaq
  - protocol: ours
  - optional protocol/changes: ${study}_${protocol}
  - launcher: none
  - _self_

hydra:
  help:
    header: |
      Usage: python -m dem.train experiment=NAME data.root=DIR [key=value ...]

      DIR holds a subfolder of images for each variant. With no data, the experiment runs on its simulator.

        experiment=vaq       do the variants differ, in which textures, and how fractal are those?
        experiment=compare   which features tell them apart: CNNs or handcrafted ones?
        experiment=classify  the best classifier that we know, for use with dem.predict
        experiment=regress   estimates a number, such as a dose, for use with dem.predict
        experiment=stains, lysozyme, crystals   the handcrafted methods of three papers
        experiment=spm       a class for each pixel of a spectral cube: data.cube=FILE data.labels=FILE
        protocol=paper       the published procedure of vaq or spm, for comparison
