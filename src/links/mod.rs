//! The settings of i2i.
