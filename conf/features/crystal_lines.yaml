crystal_lines:
  _target_: dem.features.crystal.CrystalLines
  edge_slope: 3
