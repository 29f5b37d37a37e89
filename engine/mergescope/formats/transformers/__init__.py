"""Model folders, with the ids that `AutoTokenizer` of transformers 4.57 and 5 gives. docs/folders.md has the rules."""
