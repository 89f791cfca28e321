"""Plans: a goal is split into steps, which child agents carry out in parallel."""
