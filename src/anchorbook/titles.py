"""What the book calls the default search in each kind of market.

The stored tables of different experiments have their own names for these, so chapters rename them.
"""

SEARCH_WITH_ROWS, SEARCH_WITHOUT_ROWS = "Search with rows", "Search without rows"
