//! Builds strings as views into the bytes that were read.

use arrow::array::{StringViewArray, make_view};
use arrow::buffer::{Buffer, NullBuffer};

const LONGEST_INLINE: usize = 12;
/// Offsets into a block have 32 bits.
const LARGEST_BLOCK: usize = 1 << 30;

/// The data buffers of a string view array. The first is the source's buffer, and text from elsewhere is copied.
pub(super) struct Blocks {
    source: Buffer,
    full: Vec<Buffer>,
    open: Vec<u8>,
    any_long: bool,
}

impl Blocks {
    /// `source` must be smaller than 4 GiB.
    pub fn new(source: Buffer) -> Self {
        Self { source, full: Vec::new(), open: Vec::new(), any_long: false }
    }

    #[inline(always)]
    pub fn view(&mut self, text: &str) -> u128 {
        let length = text.len();
        self.any_long |= length > LONGEST_INLINE;
        let offset = text.as_ptr().addr().wrapping_sub(self.source.as_ptr().addr());
        let in_source = self.source.get(offset..).filter(|rest| rest.len() >= length);
        let Some(start) = in_source.and_then(|rest| rest.first_chunk()) else { return self.copy(text) };
        // Loading 16 bytes and masking them avoids a branch on each length.
        let start = u128::from_le_bytes(*start);
        let rest = if length <= LONGEST_INLINE {
            start & ((1 << (8 * length)) - 1)
        } else {
            u128::from(start as u32) | (offset as u128) << 64
        };
        length as u128 | rest << 32
    }

    #[inline(never)]
    fn copy(&mut self, text: &str) -> u128 {
        if self.open.len() > LARGEST_BLOCK {
            self.full.push(std::mem::take(&mut self.open).into());
        }
        let view = make_view(text.as_bytes(), 1 + self.full.len() as u32, self.open.len() as u32);
        if text.len() > LONGEST_INLINE {
            self.open.extend_from_slice(text.as_bytes());
        }
        view
    }

    /// # Safety
    ///
    /// Each view is zero, or came from [`Self::view`] of these blocks.
    pub unsafe fn finish(self, views: Vec<u128>, nulls: Option<NullBuffer>) -> StringViewArray {
        let mut blocks = Vec::new();
        if self.any_long {
            blocks.push(self.source);
            blocks.extend(self.full);
            blocks.extend((!self.open.is_empty()).then(|| self.open.into()));
        }
        // SAFETY: each view was made from a `str` that lies in, or was copied to, the block that it names.
        unsafe { StringViewArray::new_unchecked(views.into(), blocks, nulls) }
    }
}
