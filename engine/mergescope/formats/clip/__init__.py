"""The list of merges that comes with OpenAI's CLIP."""
