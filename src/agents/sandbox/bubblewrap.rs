//! The bubblewrap sandbox: new namespaces, in which only what is named here exists.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use super::{Grants, Instance, SHOWN, WORK, find_in};
use crate::paths;

const SYSTEM: [&str; 8] = [
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/libx32",
    "/nix/store",
];
/// What programs need of `/etc`. The rest of it may hold passwords and private keys.
const OF_ETC: [&str; 19] = [
    "alternatives",
    "ca-certificates",
    "crypto-policies",
    "fonts",
    "group",
    "hosts",
    "ld.so.cache",
    "localtime",
    "nsswitch.conf",
    "passwd",
    "pki/ca-trust",
    "pki/tls/cert.pem",
    "pki/tls/certs",
    "protocols",
    "resolv.conf",
    "services",
    "ssl/cert.pem",
    "ssl/certs",
    "ssl/openssl.cnf",
];

/// Adds all that comes before the program's own words.
pub(super) fn prepare(command: &mut Command, bwrap: &Path, grants: &Grants, instance: &Instance) {
    let memory = (u64::from(grants.memory_mb) << 20).to_string();
    command.args([
        "--unshare-all",
        "--die-with-parent",
        "--new-session",
        "--cap-drop",
        "ALL",
    ]);
    command.args(grants.network.then_some("--share-net"));
    for folder in SYSTEM {
        match fs::read_link(folder) {
            Ok(target) => command.arg("--symlink").arg(target).arg(folder),
            Err(_) => command.args(["--ro-bind-try", folder, folder]),
        };
    }
    for path in OF_ETC.map(|name| format!("/etc/{name}")) {
        command.args(["--ro-bind-try", &path, &path]);
    }
    // Root may write to /proc/sys without any capability.
    command.args(["--proc", "/proc", "--remount-ro", "/proc", "--dev", "/dev"]);
    for folder in ["/tmp", "/dev/shm"] {
        command
            .args(
                has_sizes(bwrap)
                    .then_some(["--size", &memory])
                    .into_iter()
                    .flatten(),
            )
            .args(["--tmpfs", folder]);
    }
    // A project may be kept among the system's files, as in /usr/src/app.
    let homes = grants.guarded.iter().filter_map(|file| {
        let file = paths::resolved(file);
        if file.is_dir() {
            Some(file)
        } else {
            file.parent().map(Path::to_owned)
        }
    });
    let mut covered: Vec<_> = homes
        .filter(|folder| is_system(folder) && folder.is_dir())
        .collect();
    // The folders on the way to a mount would otherwise be writable, as part of the private /tmp.
    covered.extend(
        grants
            .mounts
            .iter()
            .filter(|mount| mount.starts_with("/tmp"))
            .filter_map(|mount| {
                mount
                    .ancestors()
                    .skip(1)
                    .find(|folder| folder.parent() == Some(Path::new("/tmp")))
                    .map(Path::to_owned)
            }),
    );
    covered.sort();
    covered.dedup_by(|inner, outer| inner.starts_with(outer));
    for folder in &covered {
        command.arg("--tmpfs").arg(folder);
    }
    let is_shown = |mount: &&PathBuf| {
        is_system(mount) && !covered.iter().any(|folder| mount.starts_with(folder))
    };
    let mut mounts: Vec<_> = grants
        .mounts
        .iter()
        .filter(|mount| !is_shown(mount))
        .collect();
    mounts.sort();
    mounts.dedup_by(|inner, outer| inner.starts_with(outer));
    for mount in mounts {
        command.arg("--ro-bind").arg(mount).arg(mount);
    }
    if let Some(shown) = instance.shown {
        command.arg("--ro-bind").arg(shown).arg(SHOWN);
    }
    command
        .arg("--bind")
        .arg(instance.folder)
        .args([WORK, "--chdir", WORK]);
    for folder in covered
        .iter()
        .map(PathBuf::as_path)
        .chain(["/dev", "/"].map(Path::new))
    {
        command.arg("--remount-ro").arg(folder);
    }
    command.arg("--");
    // These stop one process at once. `excess` watches the sum, and root, whom the second does not bind.
    if let Some(prlimit) = find_in(["/usr/bin".into()], "prlimit") {
        command
            .arg(prlimit)
            .args([format!("--data={memory}"), "--core=0".to_owned()]);
        command
            .args(counts_by_namespace().then(|| format!("--nproc={}", grants.processes)))
            .arg("--");
    }
    command
        .env_clear()
        .envs([("HOME", "/tmp"), ("TMPDIR", "/tmp"), ("LANG", "C.UTF-8")]);
    command.env(
        "PATH",
        std::env::join_paths(search_path(&grants.mounts)).unwrap_or_default(),
    );
}

fn is_system(path: &Path) -> bool {
    SYSTEM.iter().any(|folder| path.starts_with(folder))
}

/// The part of `PATH` that exists inside.
fn search_path(mounts: &[PathBuf]) -> Vec<PathBuf> {
    let outer = std::env::var_os("PATH").unwrap_or_default();
    let is_there = |folder: &PathBuf| {
        is_system(folder) || mounts.iter().any(|mount| folder.starts_with(mount))
    };
    std::env::split_paths(&outer)
        .filter(is_there)
        .chain(["/usr/bin", "/bin"].map(PathBuf::from))
        .collect()
}

/// The program that `name` means inside, and what must be mounted for it to run.
pub(super) fn find_program(name: &str, mounts: &[PathBuf]) -> Option<(PathBuf, Vec<PathBuf>)> {
    let inside = (!name.contains('/'))
        .then(|| find_in(search_path(mounts), name))
        .flatten();
    let program = inside.or_else(|| super::find_program(name))?;
    let mut needs = Vec::new();
    for file in [program.clone(), program.canonicalize().ok()?]
        .into_iter()
        .filter(|file| !is_system(file))
    {
        // An installation such as a virtual environment has its libraries beside its programs.
        if let Some(prefix) = file
            .parent()
            .filter(|folder| folder.ends_with("bin"))
            .and_then(Path::parent)
        {
            let parts = ["bin", "lib", "lib64", "pyvenv.cfg"].map(|part| prefix.join(part));
            needs.extend(
                parts
                    .into_iter()
                    .filter(|part| prefix.join("lib").is_dir() && part.exists()),
            );
        }
        needs.push(file);
    }
    Some((program, needs))
}

/// Older releases cannot bound a tmpfs.
fn has_sizes(bwrap: &Path) -> bool {
    static HAS: OnceLock<bool> = OnceLock::new();
    let lists_it =
        |help: std::process::Output| String::from_utf8_lossy(&help.stdout).contains("--size");
    *HAS.get_or_init(|| {
        Command::new(bwrap)
            .env_clear()
            .arg("--help")
            .output()
            .is_ok_and(lists_it)
    })
}

/// Before Linux 5.14, a limit on processes counts all of the user's, outside the sandbox too.
fn counts_by_namespace() -> bool {
    let release = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default();
    let mut numbers = release
        .split('.')
        .map(|number| number.parse().unwrap_or(0u32));
    (numbers.next(), numbers.next()) >= (Some(5), Some(14))
}

/// The limit that the process `root` and all below it have passed, if any.
pub(super) fn excess(root: u32, grants: &Grants) -> Option<String> {
    let mut children: HashMap<u64, Vec<u64>> = HashMap::new();
    for id in fs::read_dir("/proc")
        .ok()?
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
    {
        let stat = fs::read(format!("/proc/{id}/stat")).unwrap_or_default();
        // The parent is the second field after the name, which may hold anything.
        let parent = String::from_utf8_lossy(&stat)
            .rsplit(')')
            .next()
            .and_then(|rest| rest.split(' ').nth(2)?.parse().ok());
        children.entry(parent.unwrap_or(0)).or_default().push(id);
    }
    let (mut open, mut tasks, mut kilobytes) = (vec![u64::from(root)], 0, 0);
    while let Some(id) = open.pop() {
        let status = fs::read(format!("/proc/{id}/status")).unwrap_or_default();
        let status = String::from_utf8_lossy(&status);
        let figure = |name| {
            status.lines().find_map(|line| {
                line.strip_prefix(name)?
                    .split_whitespace()
                    .next()?
                    .parse()
                    .ok()
            })
        };
        tasks += figure("Threads:").unwrap_or(0u64);
        kilobytes += figure("RssAnon:").unwrap_or(0) + figure("RssShmem:").unwrap_or(0);
        open.extend(children.remove(&id).unwrap_or_default());
    }
    if kilobytes > u64::from(grants.memory_mb) << 10 {
        return Some(format!(
            "used more than {} MB of memory; raise --sandbox_memory_mb",
            grants.memory_mb
        ));
    }
    // Two of them are bubblewrap's own.
    (tasks > u64::from(grants.processes) + 2).then(|| {
        format!(
            "had more than {} processes and threads; raise --sandbox_processes",
            grants.processes
        )
    })
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn a_process_is_measured_against_both_limits() {
        let held = std::hint::black_box(vec![1u8; 4 << 20]);
        let against = |memory_mb, processes| {
            excess(
                std::process::id(),
                &Grants {
                    memory_mb,
                    processes,
                    ..Grants::default()
                },
            )
        };
        assert_eq!(against(1 << 20, 1 << 20), None);
        assert!(against(2, 1 << 20).unwrap().contains("2 MB"));
        let gate = std::sync::Barrier::new(4);
        let found = std::thread::scope(|scope| {
            (0..3).for_each(|_| _ = scope.spawn(|| gate.wait()));
            (against(1 << 20, 1), gate.wait()).0
        });
        assert!(found.unwrap().contains("--sandbox_processes"));
        drop(held);
    }
}
