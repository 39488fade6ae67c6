//! Commands that read or write one file, so that a sandbox decides that as it would for any command.
//!
//! They are this same program. One that fails exits 1, with the reason on standard error.

use std::{
    ffi::OsString,
    fs::{self, File},
    io::{self, Read, Write},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    process,
};

use crate::{Error, sandbox::running_program};

pub(crate) const READ: &str = "--read-file";
pub(crate) const WRITE: &str = "--write-file";
const MOST_BYTES: u64 = 16 << 20;

/// A command that prints a regular file of up to 16 MiB.
pub fn reader(path: &Path) -> Result<Vec<OsString>, Error> {
    Ok(vec![running_program()?.into(), READ.into(), path.into()])
}

/// A command that stores its input as a file, and makes its folders. It changes nothing unless it
/// is given exactly `bytes`, so a caller that dies leaves no half of a file.
pub fn writer(path: &Path, bytes: usize) -> Result<Vec<OsString>, Error> {
    Ok(vec![running_program()?.into(), WRITE.into(), path.into(), bytes.to_string().into()])
}

pub(crate) fn read(mut arguments: impl Iterator<Item = OsString>) -> io::Result<()> {
    let path = arguments.next().unwrap_or_default();
    if regular(&fs::metadata(&path)?)?.len() > MOST_BYTES {
        return Err(io::Error::other("it is over 16 MiB"));
    }
    io::copy(&mut File::open(path)?.take(MOST_BYTES), &mut io::stdout()).map(drop)
}

pub(crate) fn write(mut arguments: impl Iterator<Item = OsString>) -> io::Result<()> {
    let path = PathBuf::from(arguments.next().unwrap_or_default());
    let mut contents = Vec::new();
    io::stdin().read_to_end(&mut contents)?;
    if arguments.next() != Some(contents.len().to_string().into()) {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    let Ok(before) = fs::metadata(&path) else {
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        return fs::write(&path, contents);
    };
    regular(&before)?;
    // Opening it asks whether it may be written, which a rename over it would not.
    let mut file = File::options().write(true).open(&path)?;
    let path = path.canonicalize()?;
    let draft = path.with_file_name(format!(".loom-draft-{}", process::id()));
    // A new file in its place keeps the old one whole on a full disk, but would have another owner
    // or lose its links. And a grant may be for the one file only.
    let Ok(mut new) = File::create_new(&draft) else { return overwrite(&mut file, &contents) };
    let is_alike = |new: fs::Metadata| (new.uid(), new.gid()) == (before.uid(), before.gid());
    let written = if before.nlink() == 1 && new.metadata().is_ok_and(is_alike) {
        (new.set_permissions(before.permissions()))
            .and_then(|()| new.write_all(&contents))
            .and_then(|()| new.sync_all())
            .and_then(|()| fs::rename(&draft, &path))
    } else {
        overwrite(&mut file, &contents)
    };
    let _ = fs::remove_file(draft);
    written
}

fn overwrite(file: &mut File, contents: &[u8]) -> io::Result<()> {
    file.write_all(contents)?;
    file.set_len(contents.len() as u64)
}

/// A pipe or a device could hold a reader for ever.
fn regular(metadata: &fs::Metadata) -> io::Result<&fs::Metadata> {
    match metadata {
        _ if metadata.is_file() => Ok(metadata),
        _ if metadata.is_dir() => Err(io::Error::other("it is a folder")),
        _ => Err(io::Error::other("it is not a regular file")),
    }
}
