_target_: dem.evaluation.validation.CrossValidation
permutations: 9999
resamples: 1000
seed: ${seed}
folds: 5
repeats: 10
train_per_class: null
critical: []
