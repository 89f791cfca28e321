"""What the front ends share: the session's controller, the slash dispatcher, text views and drawing."""
