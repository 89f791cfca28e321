"""One open conversation: how it is put together, and what front ends and features may use of it."""
