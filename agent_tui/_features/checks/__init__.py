"""Working until a check passes: /until with a gate, /refine with a judge, and the driver under both."""
