"""The analyses of analyse.py. Each draws on a figure and returns a table: rows by name, of values by column."""
