_target_: dem.imaging.picture.Preparation
method: paraboloid
radius: 50
threshold_floor: 15
highlights: 0.01
