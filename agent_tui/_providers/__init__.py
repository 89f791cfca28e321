"""Model servers: their wire formats, addresses and prices."""
