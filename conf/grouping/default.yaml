_target_: dem.evaluation.grouping.Grouping
features: []
algorithms:
- k-means
- average linkage
- spectral
- random
scaled: true
per_class: null
repeats: 5
