//! Eagle's `.inc` files.
