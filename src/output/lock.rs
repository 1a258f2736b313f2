//! One writer for an output. The operating system frees the lock when its holder dies.

use std::fs::{self, File, TryLockError};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};

use crate::paths::Artifacts;

/// The right to write one output. It is on a file beside the CSV, since the CSV gets renamed over.
pub struct Lock {
    path: PathBuf,
    holder_path: PathBuf,
    file: Option<File>,
}

impl Lock {
    pub fn acquire(csv: &Path) -> Result<Self> {
        crate::paths::make_parent(csv)?;
        // Windows lets nobody read a locked file, so the holder's name has one of its own.
        let (path, holder_path) = (sidecar(csv, "lock"), sidecar(csv, "holder"));
        let cannot = || format!("cannot write beside {}", csv.display());
        // Several tries, since `status` holds the lock for an instant to see whether it is free.
        for _ in 0..5 {
            let mut options = File::options();
            // FILE_SHARE_READ and FILE_SHARE_WRITE, so that nobody can delete it.
            #[cfg(windows)]
            std::os::windows::fs::OpenOptionsExt::share_mode(&mut options, 3);
            let mut file = options
                .create(true)
                .write(true)
                .truncate(false)
                .open(&path)
                .with_context(cannot)?;
            match file.try_lock() {
                Ok(()) => {}
                Err(TryLockError::WouldBlock) => {
                    std::thread::sleep(Duration::from_millis(10));
                    continue;
                }
                Err(TryLockError::Error(error)) => {
                    tracing::warn!(
                        "this disk has no locks ({error}): start no second run on {}",
                        csv.display()
                    );
                }
            }
            let holder = format!(
                "process {}, started at {}",
                std::process::id(),
                jiff::Zoned::now().strftime("%F %T%.3f")
            );
            file.set_len(0)
                .and_then(|()| file.write_all(holder.as_bytes()))
                .with_context(cannot)?;
            // The last holder may have removed the file between our opening and locking it.
            let is_ours = fs::read_to_string(&path).map_or_else(
                |error| error.kind() != ErrorKind::NotFound,
                |read| read == holder,
            );
            if is_ours {
                fs::write(&holder_path, holder).with_context(cannot)?;
                return Ok(Self {
                    path,
                    holder_path,
                    file: Some(file),
                });
            }
        }
        let holder = fs::read_to_string(holder_path)
            .map(|holder| format!(" ({holder})"))
            .unwrap_or_default();
        Err(busy(csv, &holder))
    }

    /// Fails if a run is writing this log. On Unix, the lock's file can be deleted under its holder, so a run
    /// also locks its log.
    pub fn check_log(files: &Artifacts) -> Result<()> {
        if cfg!(unix) && is_locked(&files.log) {
            return Err(busy(&files.csv, ""));
        }
        Ok(())
    }

    /// Who has, or last had, this output. It differs from run to run.
    pub fn holder(csv: &Path) -> Option<String> {
        fs::read_to_string(sidecar(csv, "holder")).ok()
    }

    /// Whether a live process is writing this output.
    pub fn is_held(csv: &Path) -> bool {
        is_locked(&sidecar(csv, "lock"))
    }
}

fn is_locked(path: &Path) -> bool {
    File::open(path)
        .is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

fn busy(csv: &Path, holder: &str) -> anyhow::Error {
    let message = format!(
        "another labelmill is writing {}{holder}; wait for it, or stop it with `labelmill cancel`",
        csv.display()
    );
    crate::ErrorKind::OutputBusy.error(message).into()
}

impl Drop for Lock {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.holder_path);
        // Windows deletes the file only once it is closed; elsewhere, it must be gone before it is free.
        self.file.take_if(|_| cfg!(windows));
        let _ = fs::remove_file(&self.path);
    }
}

/// A hidden file beside an output.
pub fn sidecar(csv: &Path, extension: &str) -> PathBuf {
    csv.with_file_name(format!(
        ".{}.{extension}",
        csv.file_name().unwrap_or_default().display()
    ))
}
