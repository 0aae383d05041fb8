mod cursor;

pub use cursor::FinishedRange;
