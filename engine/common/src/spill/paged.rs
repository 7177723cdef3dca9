//! An array of integers that keeps a limited number of pages in memory, and the rest in a temporary file.

use std::cell::RefCell;
use std::collections::VecDeque;

use super::file::{Extent, SpillFile};
use crate::error::Result;

const PAGE_NUMBERS: usize = 1024;
const PAGE_BYTES: usize = 4 * PAGE_NUMBERS;
const MIN_PAGES: usize = 4;

/// An unbounded array of `u32`. An element that was never set has the value `blank`.
pub struct PagedArray {
    blank: u32,
    max_pages: usize,
    state: RefCell<State>,
}

#[derive(Default)]
struct State {
    pages: Vec<Page>,
    /// The pages in memory, in eviction order.
    resident: VecDeque<usize>,
    file: SpillFile,
}

#[derive(Default)]
struct Page {
    numbers: Option<Box<[[u8; 4]]>>,
    is_changed: bool,
    on_disk: Option<Extent>,
}

impl PagedArray {
    pub fn new(blank: u32, bytes: usize) -> Self {
        Self { blank, max_pages: (bytes / PAGE_BYTES).max(MIN_PAGES), state: RefCell::default() }
    }

    #[inline]
    pub fn get(&self, at: u32) -> Result<u32> {
        let page = at as usize / PAGE_NUMBERS;
        let at = at as usize % PAGE_NUMBERS;
        let state = &mut *self.state.borrow_mut();
        Ok(match state.pages.get(page) {
            Some(Page { numbers: Some(numbers), .. }) => u32::from_le_bytes(numbers[at]),
            Some(Page { on_disk: Some(_), .. }) => u32::from_le_bytes(self.fetch(state, page)?[at]),
            _ => self.blank,
        })
    }

    #[inline]
    pub fn set(&mut self, at: u32, number: u32) -> Result<()> {
        let page = at as usize / PAGE_NUMBERS;
        let at = at as usize % PAGE_NUMBERS;
        let state = &mut *self.state.borrow_mut();
        match state.pages.get_mut(page).and_then(|page| page.numbers.as_mut()) {
            Some(numbers) => numbers[at] = number.to_le_bytes(),
            None => self.fetch(state, page)?[at] = number.to_le_bytes(),
        }
        state.pages[page].is_changed = true;
        Ok(())
    }

    #[cold]
    fn fetch<'a>(&self, state: &'a mut State, page: usize) -> Result<&'a mut [[u8; 4]]> {
        if state.resident.len() >= self.max_pages {
            state.evict_oldest()?;
        }
        state.pages.resize_with(state.pages.len().max(page + 1), Page::default);
        let mut bytes = self.blank.to_le_bytes().repeat(PAGE_NUMBERS);
        if let Some(extent) = &state.pages[page].on_disk {
            extent.read(0..PAGE_BYTES, &mut bytes)?;
        }
        state.resident.push_back(page);
        Ok(state.pages[page].numbers.insert(bytes.as_chunks().0.into()))
    }
}

impl State {
    fn evict_oldest(&mut self) -> Result<()> {
        let Some(page) = self.resident.pop_front().map(|page| &mut self.pages[page]) else { return Ok(()) };
        let numbers = page.numbers.take().filter(|_| std::mem::take(&mut page.is_changed));
        match (numbers, &page.on_disk) {
            (Some(numbers), Some(extent)) => extent.overwrite(numbers.as_flattened())?,
            (Some(numbers), None) => page.on_disk = Some(self.file.put(numbers.as_flattened())?),
            (None, _) => {}
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_holds_what_a_vector_does_in_few_pages() {
        let mut random = fastrand::Rng::with_seed(3);
        let mut list = PagedArray::new(7, 0);
        let mut model = vec![7; 30 * PAGE_NUMBERS];
        for _ in 0..4000 {
            let at = random.usize(..model.len() / 20) * 20;
            let number = random.u32(..);
            assert_eq!(list.get(at as u32).unwrap(), model[at]);
            if random.bool() {
                list.set(at as u32, number).unwrap();
                model[at] = number;
            }
        }
        assert!((0..).zip(model).all(|(at, number)| list.get(at).unwrap() == number));
        assert_eq!(
            list.state.get_mut().pages.iter().filter(|page| page.numbers.is_some()).count(),
            MIN_PAGES
        );
    }
}
