"""Long experiments as stages: how one is run, stored with its provenance, and checked."""
