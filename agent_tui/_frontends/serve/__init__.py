"""The engine over standard input and output, for editors, other agents and programs in any language."""
