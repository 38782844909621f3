# Not the default, since none of this has run on a GPU yet: scripts/check_gpu.py checks and times it.
bf16: true
resident: true
fused: true
compile: true
workers: 4
