"""The anchor paper's experiments: five markets, their users, and every method on them."""
