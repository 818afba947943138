"""From a user's files to a Market, in one path:

1. `tables` opens a file and finds the table in it. `records` does the finding in JSON.
2. `sheet` dates its rows. `cells` reads each date, number and heading.
3. `tickers` takes one asset's part, and `days` puts each row on its day.
4. `prices` makes daily bars, which `splits` adjusts. `statistics` and `news` read the rest.
5. `market` joins them.

A file that could be read in two ways is refused, with the one of the `hints` that settles it.
`download` and `public` fetch files.
"""
