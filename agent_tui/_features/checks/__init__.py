"""Work composed around the one loop: laps under a gate or a judge, and child agents."""
