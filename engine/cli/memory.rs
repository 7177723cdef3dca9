//! Keeps the allocator from hoarding freed memory once the process nears `--memory-limit`.
//!
//! Freed memory and huge pages make a run a quarter faster, so they are given up only then.

use std::time::Duration;

const GLANCE: Duration = Duration::from_millis(5);

pub fn watch(limit: u64) -> std::io::Result<()> {
    let watch = move || {
        while let Some(resident) = resident() {
            if resident > limit / 3 * 2 {
                give_back();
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

fn give_back() {
    // SAFETY: neither call takes a pointer, and any thread may make them at any time.
    unsafe {
        #[cfg(target_os = "linux")]
        libc::prctl(libc::PR_SET_THP_DISABLE, 1_usize, 0_usize, 0_usize, 0_usize);
        libmimalloc_sys::mi_collect(true);
    }
}
