max_iterations: 5
no_progress_window: 2
max_tokens: 200000
max_wallclock_s: 600
require_approval: false
