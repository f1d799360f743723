"""The files of Stata, SPSS and SAS, with their labels and their kinds of missing value."""
