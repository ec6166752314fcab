"""The transfer paper's experiment, its controls, and ways to choose a source."""
