//! What differs between operating systems.
//!
//! A [`Leash`] ties a child, and whatever it starts, to this process. They all die when it is dropped or this
//! process ends, however it ends. The terminal's Ctrl-C does not reach them, since answers that are still in
//! flight need checking.

pub(crate) use os::Leash;

/// On Windows `python` may be a stub that opens the Store, so `py` goes first unless an environment is active.
pub(crate) fn pythons() -> [&'static str; 2] {
    let in_environment = ["VIRTUAL_ENV", "CONDA_PREFIX"]
        .iter()
        .any(|name| std::env::var_os(name).is_some());
    match (cfg!(windows), in_environment) {
        (false, _) => ["python3", "python"],
        (true, true) => ["python", "py"],
        (true, false) => ["py", "python"],
    }
}

#[cfg(unix)]
mod os {
    use std::process::Stdio;

    use tokio::io::AsyncWriteExt;
    use tokio::process::{Child, ChildStdin, Command};

    /// Leads the child's process group. Only this process holds its input open, so even `kill -9` ends that.
    const WATCHDOG: &str =
        "trap '' TERM; while read -r order; do kill -s TERM 0; done; kill -s KILL 0";

    pub struct Leash {
        /// `None` on a system without a shell, where the child has only the end of its input to go by.
        watchdog: Option<ChildStdin>,
    }

    impl Leash {
        pub fn spawn(command: &mut Command) -> std::io::Result<(Child, Self)> {
            let mut shell = Command::new("/bin/sh");
            shell.args(["-c", WATCHDOG]).env_clear().process_group(0);
            let watchdog = shell
                .stdin(Stdio::piped())
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()
                .ok();
            let group = watchdog
                .as_ref()
                .and_then(|watchdog| i32::try_from(watchdog.id()?).ok());
            let child = command.process_group(group.unwrap_or(0)).spawn()?;
            Ok((
                child,
                Self {
                    watchdog: watchdog.and_then(|mut watchdog| watchdog.stdin.take()),
                },
            ))
        }

        /// Asks them all to end.
        pub async fn terminate(&mut self) {
            if let Some(watchdog) = &mut self.watchdog {
                let _ = watchdog.write_all(b"\n").await;
            }
        }
    }
}

#[cfg(windows)]
#[expect(unsafe_code, reason = "the standard library has no job objects")]
mod os {
    use std::os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle};
    use std::ptr::null;

    use tokio::process::{Child, Command};
    use windows_sys::Win32::System::JobObjects::{
        AssignProcessToJobObject, CreateJobObjectW, JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE,
        JOBOBJECT_EXTENDED_LIMIT_INFORMATION, JobObjectExtendedLimitInformation,
        SetInformationJobObject,
    };
    use windows_sys::Win32::System::Threading::CREATE_NEW_PROCESS_GROUP;

    pub struct Leash {
        /// `None` where jobs are refused, and the child has only the end of its input to go by.
        job: Option<OwnedHandle>,
    }

    impl Leash {
        pub fn spawn(command: &mut Command) -> std::io::Result<(Child, Self)> {
            let child = command.creation_flags(CREATE_NEW_PROCESS_GROUP).spawn()?;
            let job = job_for(&child);
            Ok((child, Self { job }))
        }

        /// Ends them all: Windows has no gentler way.
        pub async fn terminate(&mut self) {
            drop(self.job.take());
        }
    }

    fn job_for(child: &Child) -> Option<OwnedHandle> {
        let process = child.raw_handle()?;
        let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
        limits.BasicLimitInformation.LimitFlags = JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE;
        let (class, size) = (
            JobObjectExtendedLimitInformation,
            size_of_val(&limits) as u32,
        );
        // SAFETY: the new handle is checked, then owned once; `limits` and `child` outlive the calls.
        unsafe {
            let job = Some(CreateJobObjectW(null(), null())).filter(|job| !job.is_null())?;
            let job = OwnedHandle::from_raw_handle(job);
            let limited = SetInformationJobObject(
                job.as_raw_handle(),
                class,
                (&raw const limits).cast(),
                size,
            );
            (limited != 0 && AssignProcessToJobObject(job.as_raw_handle(), process) != 0)
                .then_some(job)
        }
    }
}
