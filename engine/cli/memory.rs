//! Keeps the allocator from hoarding freed memory once the process nears `--memory-limit`.
//!
//! Freed memory and huge pages make a run a quarter faster, so they are given up only then.

use std::time::Duration;

const GLANCE: Duration = Duration::from_millis(5);

/// The least distance from the limit at which freed memory is given back.
const HEADROOM: u64 = 100_000_000;

pub fn watch(limit: u64) -> std::io::Result<()> {
    let watch = move || {
        while let Some(resident) = resident() {
            if resident > limit / 100 * 66 {
                stop_huge_pages();
            }
            // Later, since what is given back must be faulted in again.
            if resident > limit.saturating_sub(HEADROOM.max(limit / 10)) {
                // SAFETY: it takes no pointer, and any thread may call it at any time.
                unsafe { libmimalloc_sys::mi_collect(true) };
            }
            std::thread::sleep(GLANCE);
        }
    };
    std::thread::Builder::new().spawn(watch).map(drop)
}

/// In bytes. None where the system does not tell.
fn resident() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:"))?;
    Some(line.split_whitespace().next()?.parse::<u64>().ok()? << 10)
}

fn stop_huge_pages() {
    // SAFETY: this option takes no pointer.
    #[cfg(target_os = "linux")]
    unsafe {
        libc::prctl(libc::PR_SET_THP_DISABLE, 1_usize, 0_usize, 0_usize, 0_usize);
    }
}
