"""All guessing at the layout of a user's files.

`sources` opens a container. `sheet` finds a table of dated rows in it, and `records` a list of
records. `cells` reads dates and numbers, and `headings` says what a column means. On these stand
the questions of each reader: `tickers`, `days`, `quotes` and `articles`.
"""
