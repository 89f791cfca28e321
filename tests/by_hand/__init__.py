"""Programs that drive the real app and are not part of the default tests. scripts/ has a command for each."""
