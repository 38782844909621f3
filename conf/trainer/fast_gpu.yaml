# For training all layers on a GPU. Compiling takes minutes, and the results need not repeat to the bit.
precision: bf16-mixed
compile: true
workers: 4
