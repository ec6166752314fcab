"""Markets and predictors as files. The reference page on the market format is the contract."""
