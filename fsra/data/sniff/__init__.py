"""All guessing at the layout of a user's files, in the order in which it happens.

`sources` opens a file. `records` finds the records in JSON, and `table` the header and the rows of
a table. `cells` reads dates and numbers, and `headings` says what a column means. A `sheet` is the
dated rows that these give. The rest answer each reader's questions: which `tickers`, which `days`,
which columns are `quotes`, and which fields are `articles`.
"""
