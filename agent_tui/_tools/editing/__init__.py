"""What write_file, edit_file and apply_patch share: finding text, fitting new text to a file, and writing it."""
