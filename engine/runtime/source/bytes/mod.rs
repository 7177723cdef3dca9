//! A file's bytes on their way to a reader: hashed, unpacked, made UTF-8, and buffered.

mod raw;
mod stoppable;
mod transcode;
mod unpack;
mod window;

pub(super) use self::raw::{Raw, hex};
pub(super) use self::stoppable::{Pipe, Stoppable};
pub(super) use self::transcode::as_utf8;
pub(super) use self::unpack::{Packing, is_workbook, only_entry};
pub(crate) use self::window::Mark;
pub(super) use self::window::{Piece, Window};

pub(super) type Stream = Box<dyn std::io::Read + Send>;
