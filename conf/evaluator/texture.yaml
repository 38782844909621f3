_target_: dem.evaluation.texture.TextureEvaluator
permutations: 9999
resamples: 1000
seed: ${seed}
window: 31
paper_statistics: false
