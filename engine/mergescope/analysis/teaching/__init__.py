"""What is built on training: answer keys, homework checks, the models side by side, and what more tokens save."""
