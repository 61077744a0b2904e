"""`ops`: benchmarks and checks of single operators."""
