//! Child processes that never outlive their owner.
//!
//! A [`Child`] and all that it starts are killed when it is dropped or this process ends, even by
//! `kill -9`, so no list of children has to be kept. The terminal's Ctrl-C does not reach them: answers
//! that are still in flight need them.

use std::io;
use std::process::{ExitStatus, Output, Stdio};

use process_wrap::tokio::{ChildWrapper, CommandWrap, KillOnDrop};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout, Command};

/// A running program, in a process group (Unix) or a job object (Windows) of its own.
#[derive(Debug)]
pub struct Child {
    /// Its standard input, if that was piped.
    pub stdin: Option<ChildStdin>,
    /// Its standard output, if that was piped.
    pub stdout: Option<ChildStdout>,
    /// Its standard error, if that was piped.
    pub stderr: Option<ChildStderr>,
    group: Box<dyn ChildWrapper>,
    /// Absent on Windows, where the job object does its work, and on a system without a shell.
    watchdog: Option<tokio::process::Child>,
}

impl Child {
    /// Starts `command`. Needs a Tokio runtime with I/O.
    pub fn spawn(command: impl Into<Command>) -> io::Result<Self> {
        let mut command = CommandWrap::from(command.into());
        let watchdog = confine(command.wrap(KillOnDrop));
        let mut group = command.spawn()?;
        Ok(Self {
            stdin: group.stdin().take(),
            stdout: group.stdout().take(),
            stderr: group.stderr().take(),
            group,
            watchdog,
        })
    }

    /// Runs `command` with no input, and collects what it prints.
    pub async fn output(command: impl Into<Command>) -> io::Result<Output> {
        let mut command = command.into();
        command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut child = Self::spawn(command)?;
        let (stdout, stderr) = (read_all(child.stdout.take()), read_all(child.stderr.take()));
        let (status, stdout, stderr) = tokio::try_join!(child.wait(), stdout, stderr)?;
        Ok(Output {
            status,
            stdout,
            stderr,
        })
    }

    /// The program's process ID, until it has been waited for.
    pub fn id(&self) -> Option<u32> {
        self.group.id()
    }

    /// Waits for the program itself, and not for what it has started. Cancel-safe.
    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        self.group.inner_mut().wait().await
    }

    /// Asks the whole group to end. Windows has no gentler way than to kill it.
    pub async fn terminate(&mut self) {
        match self
            .watchdog
            .as_mut()
            .and_then(|watchdog| watchdog.stdin.as_mut())
        {
            Some(orders) => drop(orders.write_all(b"\n").await),
            None => drop(self.group.start_kill()),
        }
    }

    /// Kills the whole group, and waits for the program. Errors only mean that it has ended already.
    pub async fn kill(&mut self) {
        match &mut self.watchdog {
            // Waiting closes the watchdog's input.
            Some(watchdog) => drop(watchdog.wait().await),
            None => drop(self.group.start_kill()),
        }
        // The program may have left its group.
        let _ = self.group.inner_mut().start_kill();
        let _ = self.wait().await;
    }
}

async fn read_all(stream: Option<impl AsyncRead + Unpin>) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if let Some(mut stream) = stream {
        stream.read_to_end(&mut bytes).await?;
    }
    Ok(bytes)
}

/// Puts the command in a group that is led by a watchdog. That passes on SIGTERM for each line that it
/// reads, and kills the group at the end of its input, which only this process holds open.
#[cfg(unix)]
fn confine(command: &mut CommandWrap) -> Option<tokio::process::Child> {
    use process_wrap::tokio::ProcessGroup;
    const SCRIPT: &str =
        "trap '' TERM; while read -r order; do kill -s TERM 0; done; kill -s KILL 0";

    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", SCRIPT]).env_clear().process_group(0);
    shell
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    let watchdog = shell.spawn().ok();
    let leader = watchdog.as_ref().and_then(tokio::process::Child::id);
    command.wrap(leader.map_or_else(ProcessGroup::leader, ProcessGroup::attach_to));
    watchdog
}

#[cfg(windows)]
fn confine(command: &mut CommandWrap) -> Option<tokio::process::Child> {
    use process_wrap::tokio::{CreationFlags, JobObject};
    const CREATE_NEW_PROCESS_GROUP: u32 = 0x200;

    command
        .wrap(CreationFlags(CREATE_NEW_PROCESS_GROUP))
        .wrap(JobObject);
    None
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[tokio::test]
    async fn what_a_child_leaves_behind_ends_with_it() -> io::Result<()> {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", "(sleep 20; echo survived) & echo started"]);
        command.stdout(Stdio::piped());
        let mut child = Child::spawn(command)?;
        let stdout = child.stdout.take();
        assert!(child.wait().await?.success());
        drop(child);
        assert_eq!(read_all(stdout).await?, b"started\n");
        Ok(())
    }
}
