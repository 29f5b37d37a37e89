"""The merge stage, which turns chunks into ids: BPE, Unigram, longest match and plain lookup."""
