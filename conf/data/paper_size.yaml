# The simulator at the size of Acuña et al. (2022): 606 images from 5 days.
simulator:
  droplets: 202
  days: 5
  width: 960
  height: 720
