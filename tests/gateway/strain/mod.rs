//! Overload, outsize input, and a restore from backup.
