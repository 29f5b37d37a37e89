"""Files that list tokens by rank: tiktoken's, and Mistral's tekken.json."""
