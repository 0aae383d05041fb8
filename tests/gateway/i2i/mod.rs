//! A hub and its spokes, each a process with its own database.
