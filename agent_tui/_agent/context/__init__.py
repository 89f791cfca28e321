"""What the model is told: the prompt, instruction files and history."""
