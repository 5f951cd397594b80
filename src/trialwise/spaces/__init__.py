"""Where the columns of the data are: volumes, tables of series, and regions."""
