"""What the app and plain mode share: the conversation as styled lines, completion and the hold on a session."""
