"""Child agents that the model or the user starts."""
