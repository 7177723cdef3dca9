//! A file's bytes on their way to a reader: hashed, unpacked, made UTF-8, and buffered.

mod raw;
mod stoppable;
mod transcode;
mod window;

pub use self::raw::{Raw, hex};
pub use self::stoppable::{Pipe, Stoppable};
pub use self::transcode::as_utf8;
pub use self::window::{Piece, RecordBoundary, Window};

pub(super) type Stream = Box<dyn std::io::Read + Send>;
