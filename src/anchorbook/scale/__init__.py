"""Markets of up to 100,000 learnwares, and what a search of them costs."""
