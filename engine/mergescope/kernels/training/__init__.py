"""The inner loops of the trainers."""
