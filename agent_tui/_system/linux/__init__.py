"""What only Linux has: namespaces, Landlock, seccomp, overlays and inotify."""
