"""The words that all layers share: messages, commands, events, errors and interfaces."""
