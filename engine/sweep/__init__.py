"""Many runs from one file, played here or on a Ray cluster."""
