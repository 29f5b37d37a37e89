"""The .model files of minbpe, Andrej Karpathy's teaching tokenizer."""
