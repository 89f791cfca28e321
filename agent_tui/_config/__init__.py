"""Settings, keys and what the user has granted to each folder."""
