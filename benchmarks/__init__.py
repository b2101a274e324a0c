"""Speed, memory and accuracy beside other tools. `python -m benchmarks --help` tells how to run them."""
