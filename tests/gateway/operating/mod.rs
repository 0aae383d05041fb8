//! The console, the task commands, schedules, retention and metrics.
