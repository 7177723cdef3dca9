//! Build script: hashes the libraries' sources, and lists the fixture cases for the tests.

use std::path::{Path, PathBuf};
use std::{fs, io};

fn main() -> io::Result<()> {
    hash_sources()?;
    list_cases()
}

/// Generates one test for each folder of `fixtures/cases`, named after the folder. A source package has no such folder.
fn list_cases() -> io::Result<()> {
    let folder = Path::new("fixtures/cases");
    let mut names = Vec::new();
    if folder.exists() {
        println!("cargo::rerun-if-changed={}", folder.display());
        for entry in fs::read_dir(folder)? {
            names.push(entry?.file_name().to_string_lossy().into_owned());
        }
    }
    names.sort();
    let out = PathBuf::from(std::env::var_os("OUT_DIR").ok_or(io::ErrorKind::NotFound)?);
    fs::write(out.join("cases.rs"), format!("cases!({});", names.join(", ")))
}

/// Sets `INGESTIA_SOURCES` to a hash of the sources. A cluster uses the hash to distinguish builds of the same version.
fn hash_sources() -> io::Result<()> {
    let mut files = Vec::new();
    for entry in fs::read_dir("engine")? {
        let folder = entry?.path();
        // No task runs the command line's code, and an edit to it should not rebuild the library.
        if folder.is_dir() && !folder.ends_with("cli") {
            println!("cargo::rerun-if-changed={}", folder.display());
            list(&folder, &mut files)?;
        }
    }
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
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            files.push(path);
        }
    }
    Ok(())
}
