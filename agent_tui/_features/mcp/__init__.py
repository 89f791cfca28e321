"""The MCP client. `connection` and what it imports are slow to load, and are loaded only to start a server."""
