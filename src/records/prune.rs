//! Forgets the deletions that no delta can need any more.
