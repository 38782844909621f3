_target_: dem.data.simulators.stains.StainSimulator
seed: 0
classes: 6
per_class: 20
side: 320
