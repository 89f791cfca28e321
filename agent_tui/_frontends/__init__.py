"""The front ends: the app, plain mode, the servers and the headless run."""
