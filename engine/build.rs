//! Hashes the sources, so that a cluster can tell two builds of one version number apart.

use std::path::{Path, PathBuf};
use std::{fs, io};

fn main() -> io::Result<()> {
    let mut files = Vec::new();
    println!("cargo::rerun-if-changed=engine");
    list(Path::new("engine"), &mut files)?;
    println!("cargo::rerun-if-changed=Cargo.lock");
    files.extend(Some(PathBuf::from("Cargo.lock")).filter(|lock| lock.exists()));
    files.sort();
    // FNV-1a, which unlike the standard hasher is the same under every toolchain.
    let mut hash = 0x811C_9DC5_u32;
    for file in files {
        let bytes = fs::read(file)?.into_iter().filter(|&byte| byte != b'\r');
        hash = bytes.fold(hash, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193));
    }
    println!("cargo::rustc-env=INGESTIA_SOURCES={hash:08x}");
    Ok(())
}

fn list(folder: &Path, files: &mut Vec<PathBuf>) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() {
            list(&path, files)?;
        } else if path.extension().is_some_and(|ending| ending == "rs") {
            files.push(path);
        }
    }
    Ok(())
}
