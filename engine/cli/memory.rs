//! Tunes the allocator. It caches freed memory for a moment, and not at all once the process nears `--memory-limit`.

use std::time::Duration;

const POLL_INTERVAL: Duration = Duration::from_millis(5);

/// Freed memory is returned when the process is this close to the limit, or within a tenth of it if that is more.
const HEADROOM: u64 = 100_000_000;

/// mimalloc's `mi_option_purge_delay`, for which the bindings have no name.
const PURGE_DELAY_MS: libmimalloc_sys::mi_option_t = libmimalloc_sys::mi_option_use_numa_nodes - 1;

/// Starts a thread that polls the resident set size and acts as it nears `limit`.
pub fn watch(limit: u64) -> std::io::Result<()> {
    let watch = move || {
        while let Some(resident) = resident() {
            if resident > limit.saturating_sub(HEADROOM.max(limit / 10)) {
                // SAFETY: it takes no pointer, and any thread may call it at any time.
                unsafe { libmimalloc_sys::mi_collect(true) };
            }
            std::thread::sleep(POLL_INTERVAL);
        }
    };
    std::thread::Builder::new().spawn(watch).map(drop)
}

/// Returns the resident set size in bytes, or `None` if the OS does not report it.
fn resident() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:"))?;
    Some(line.split_whitespace().next()?.parse::<u64>().ok()? << 10)
}

/// Sets the options that suit short runs. Call it before any thread starts.
pub fn tune() {
    // SAFETY: these options take no pointer, and no other thread reads them yet.
    unsafe {
        // Buffers of other sizes cannot reuse a freed row group, which by default stays resident for a second.
        libmimalloc_sys::mi_option_set_default(PURGE_DELAY_MS, 60);
        // Huge pages are mostly empty in a short run, and on a virtual machine they are slow to clear.
        #[cfg(target_os = "linux")]
        libc::prctl(libc::PR_SET_THP_DISABLE, 1_usize, 0_usize, 0_usize, 0_usize);
    }
}
