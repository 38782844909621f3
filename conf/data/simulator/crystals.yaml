_target_: dem.data.simulators.crystals.CrystalSimulator
seed: 0
per_class: 25
