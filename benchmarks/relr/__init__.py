"""RELR's predictions beside other logits on real data: `python -m benchmarks.relr`."""
