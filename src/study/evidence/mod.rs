//! Runs as evidence: gathered into a bundle, described, and checked.

mod gather;

mod verify;

pub use self::gather::gather;
pub use self::verify::verify;
