"""Jobs for later, and calls that wait for an approval."""
