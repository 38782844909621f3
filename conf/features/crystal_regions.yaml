crystal_regions:
  _target_: dem.features.crystal.CrystalRegions
  field: auto
