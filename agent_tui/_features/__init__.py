"""The features. Each is one folder, whose `feature.py` attaches it to a session."""
