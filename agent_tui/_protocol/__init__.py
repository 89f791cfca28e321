"""The types that all layers share (messages, commands, events and errors), and their forms as text."""
