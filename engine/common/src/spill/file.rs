//! A temporary file for spilled data. It has no name, so not even a crash leaves it behind.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::error::{Error, Result};

/// A temporary file that is created on first use.
#[derive(Default)]
pub struct SpillFile(Mutex<Option<(Arc<File>, u64)>>);

/// A byte range in a [`SpillFile`]. Where the system allows, its disk space is freed on drop.
pub struct Extent {
    file: Arc<File>,
    offset: u64,
    len: usize,
}

impl SpillFile {
    pub fn put(&self, bytes: &[u8]) -> Result<Extent> {
        let (file, offset) = {
            let mut guard = self.0.lock();
            let (file, end) = match &mut *guard {
                Some(open) => open,
                none => none.insert((Arc::new(tempfile::tempfile().map_err(Error::scratch)?), 0)),
            };
            (file.clone(), std::mem::replace(end, *end + bytes.len() as u64))
        };
        write_at(&file, bytes, offset).map_err(Error::scratch)?;
        crate::metrics::record_spill(bytes.len());
        Ok(Extent { file, offset, len: bytes.len() })
    }
}

impl Extent {
    pub fn overwrite(&self, bytes: &[u8]) -> Result<()> {
        debug_assert!(bytes.len() <= self.len);
        write_at(&self.file, bytes, self.offset).map_err(Error::scratch)
    }

    /// Reads a range of the extent into `bytes`, replacing the previous contents.
    pub fn read(&self, range: Range<usize>, bytes: &mut Vec<u8>) -> Result<()> {
        debug_assert!(range.end <= self.len);
        bytes.resize(range.len(), 0);
        read_at(&self.file, bytes, self.offset + range.start as u64).map_err(Error::scratch)
    }
}

#[cfg(target_os = "linux")]
impl Drop for Extent {
    fn drop(&mut self) {
        use rustix::fs::{FallocateFlags, fallocate};
        /// A smaller hole costs more time than its space is worth.
        const MIN_HOLE_BYTES: usize = 64 << 10;
        if self.len >= MIN_HOLE_BYTES {
            // If the file system cannot punch holes, the space is freed when the file is closed.
            let hole = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
            let _ = fallocate(&self.file, hole, self.offset, self.len as u64);
        }
    }
}

#[cfg(unix)]
fn write_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
    std::os::unix::fs::FileExt::write_all_at(file, bytes, offset)
}

#[cfg(unix)]
fn read_at(file: &File, bytes: &mut [u8], offset: u64) -> io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(file, bytes, offset)
}

#[cfg(windows)]
fn write_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
    let written = std::os::windows::fs::FileExt::seek_write(file, bytes, offset)?;
    if written == bytes.len() { Ok(()) } else { Err(io::ErrorKind::WriteZero.into()) }
}

#[cfg(windows)]
fn read_at(file: &File, bytes: &mut [u8], offset: u64) -> io::Result<()> {
    let read = std::os::windows::fs::FileExt::seek_read(file, bytes, offset)?;
    if read == bytes.len() { Ok(()) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
}
