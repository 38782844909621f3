defaults:
  - /sampling: full_texture
  - _self_

_target_: dem.data.specimens.Cropping
to: image
margin: 0.05
