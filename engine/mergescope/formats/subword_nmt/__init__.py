"""The codes of subword-nmt, the program of Sennrich, Haddow and Birch: a list of merges, with no ids."""
