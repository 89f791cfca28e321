"""What is kept on disk: the journal, saved copies and evidence."""
