mod cursor;

pub use cursor::Stretch;
