"""Experiments on users and learnwares whose columns differ."""
