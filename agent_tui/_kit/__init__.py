"""What features are built with: the agents of a session, and the ways in to its model, route and journal."""
