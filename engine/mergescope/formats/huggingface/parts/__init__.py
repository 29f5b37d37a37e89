"""The parts of a tokenizer.json, each translated into the spec. Looser files are first described in the same terms."""
