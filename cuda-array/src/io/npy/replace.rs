//! Saving over a file, so that a failure loses nothing and a success changes only the contents.

use std::fs::{self, File, Metadata};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use cuda_safe::Result;
use tempfile::NamedTempFile;

use super::file::{bad_file, check_regular};

/// The most symbolic links to follow. This is the limit on Windows, which is above Linux's.
const MAX_LINKS: usize = 63;

/// Calls `write` to fill a new file, which replaces any old file only once it is complete.
pub(crate) fn replace(path: &Path, write: impl FnOnce(&mut File) -> Result<()>) -> Result<()> {
    let old = open_old(path)?;
    let is_first = old.is_none();
    let target = behind_links(path)?;
    // Use `File` to create the file, since `tempfile` would make it private to the user.
    let folder = target.parent().unwrap_or(&target);
    let beside = tempfile::Builder::new().make_in(folder, |path| File::create_new(path));
    // This closes the old file, which Windows would not replace while it is open.
    let (mut new, can_rename) = match (beside, old) {
        (Ok(new), None) => (new, true),
        (Ok(new), Some(old)) => {
            let is_alike = imitate(new.as_file(), &old)?;
            (new, is_alike)
        }
        // A file may be writable in a folder that is not.
        (Err(_), Some(_)) => (NamedTempFile::new()?, false),
        (Err(error), None) => return Err(error.into()),
    };
    write(new.as_file_mut())?;
    if can_rename {
        new.as_file().sync_all()?;
        match new.persist(&target) {
            Ok(_) => return Ok(()),
            Err(refusal) if is_first => return Err(refusal.error.into()),
            // The rename can fail, as for a file that is mounted into a container. Then overwrite
            // in place.
            Err(refusal) => new = refusal.file,
        }
    }
    Ok(overwrite(&mut File::options().write(true).open(path)?, new.as_file_mut())?)
}

/// Opens the existing file, if there is one. Fails if the user may not write it.
fn open_old(path: &Path) -> Result<Option<File>> {
    let metadata = match fs::metadata(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        metadata => metadata?,
    };
    check_regular(&metadata)?;
    if metadata.permissions().readonly() {
        return Err(bad_file("it is read-only"));
    }
    Ok(Some(File::options().write(true).open(path)?))
}

/// Where a chain of symbolic links ends, whether or not a file is there.
fn behind_links(path: &Path) -> Result<PathBuf> {
    let mut path = path.to_owned();
    for _ in 0..=MAX_LINKS {
        if !path.is_symlink() {
            return Ok(path);
        }
        path = path.parent().unwrap_or(&path).join(fs::read_link(&path)?);
    }
    Err(bad_file("its symbolic links form a loop"))
}

/// Gives `new` the owner and the permissions of `old`, and returns whether `new` can then replace
/// `old` by a rename.
fn imitate(new: &File, old: &File) -> io::Result<bool> {
    let metadata = old.metadata()?;
    // Changing the owner clears some permission bits, so change the owner first.
    let is_alike = take_identity(new, &metadata)?;
    let has_permissions = new.set_permissions(metadata.permissions()).is_ok();
    Ok(is_alike && has_permissions && extended_attributes(new) == extended_attributes(old))
}

/// Whether `new` could take the owner and the group, and no other name leads to the old file.
#[cfg(unix)]
fn take_identity(new: &File, old: &Metadata) -> io::Result<bool> {
    use std::os::unix::fs::{MetadataExt, fchown};
    let own = new.metadata()?;
    let has_owner = (own.uid(), own.gid()) == (old.uid(), old.gid())
        || fchown(new, Some(old.uid()), Some(old.gid())).is_ok();
    Ok(has_owner && old.nlink() == 1)
}

#[cfg(not(unix))]
fn take_identity(_: &File, _: &Metadata) -> io::Result<bool> {
    Ok(true)
}

/// The names and values of a file's extended attributes, which include any access control list.
#[cfg(target_os = "linux")]
fn extended_attributes(file: &File) -> Vec<(Vec<u8>, Vec<u8>)> {
    use rustix::fs::{fgetxattr, flistxattr};
    /// Linux's limit for the list of names, and for each value.
    const MAX_BYTES: usize = 1 << 16;
    let (mut names, mut value) = (vec![0; MAX_BYTES], vec![0; MAX_BYTES]);
    let len = flistxattr(file, &mut names[..]).unwrap_or(0);
    let with_value = |name: &[u8]| {
        let len = fgetxattr(file, name, &mut value[..]).unwrap_or(0);
        (name.to_vec(), value[..len].to_vec())
    };
    names[..len].split(|&byte| byte == 0).filter(|name| !name.is_empty()).map(with_value).collect()
}

#[cfg(not(target_os = "linux"))]
fn extended_attributes(_: &File) -> Vec<(Vec<u8>, Vec<u8>)> {
    Vec::new()
}

/// Copies `new` into `old`. The part beyond the end of `old` goes first, so that a full disk is
/// detected while the old contents are still intact.
fn overwrite(old: &mut File, new: &mut File) -> io::Result<()> {
    let (old_len, new_len) = (old.metadata()?.len(), new.metadata()?.len());
    let mut copy = |old: &mut File, start, end: u64| {
        new.seek(SeekFrom::Start(start))?;
        old.seek(SeekFrom::Start(start))?;
        io::copy(&mut new.by_ref().take(end.saturating_sub(start)), old)?;
        old.sync_all()
    };
    if let Err(error) = copy(old, old_len, new_len) {
        old.set_len(old_len)?;
        return Err(error);
    }
    copy(old, 0, old_len.min(new_len))?;
    old.set_len(new_len)?;
    old.sync_all()
}
