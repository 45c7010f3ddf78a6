"""Many runs at once: SFPBench, cross-validation and comparisons."""
