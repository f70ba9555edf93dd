"""Which columns a table has, and how its rows become questions."""
