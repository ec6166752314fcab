"""Tables as people save them: bytes to a grid, the grid to a table, then cells to values."""
