_target_: dem.data.simulators.arrays.ArraySimulator
seed: 0
arrays: 4
grid: 3
