"""Another program as the loop, over `brain/harness/v1`. We remain its model, tools, journal and screen."""
