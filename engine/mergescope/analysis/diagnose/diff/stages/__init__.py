"""Differences before the merge stage: in added tokens, normalizers and splitting."""
