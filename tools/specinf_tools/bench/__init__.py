"""The benchmarks, one verb each."""
