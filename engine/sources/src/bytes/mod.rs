//! The byte streams between a file and its format's reader.
//!
//! [`HashingReader`] hashes the bytes as they are read, [`as_utf8`] transcodes text, and [`Window`] buffers the stream
//! so that a reader can look ahead and cut it at record boundaries.

mod raw;
mod stoppable;
mod transcode;
mod window;

pub use self::raw::{HashingReader, hex};
pub use self::stoppable::{Pipe, StoppableReader};
pub use self::transcode::as_utf8;
pub use self::window::{Piece, RecordBoundary, Window};

pub(super) type Stream = Box<dyn std::io::Read + Send>;
