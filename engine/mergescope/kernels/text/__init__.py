"""The stages before merging: added tokens, normalizers and splitting."""
