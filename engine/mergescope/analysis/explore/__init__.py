"""What one tokenizer does to a text, and what its vocabulary holds."""
