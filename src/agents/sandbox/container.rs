//! The command lines of podman and docker for one confined program.

use std::ffi::OsString;
use std::path::Path;

use super::{Grants, Instance, SHOWN, WORK};
use crate::job::SandboxKind;
use crate::platform;

pub const OWNER_LABEL: &str = "labelmill.owner";

pub fn name() -> String {
    format!("labelmill-{:016x}", rand::random::<u64>())
}

/// All that comes before the program's own words.
pub(super) fn arguments(
    kind: SandboxKind,
    grants: &Grants,
    instance: &Instance,
    owner: &str,
) -> Vec<OsString> {
    let Grants {
        memory_mb,
        processes,
        ..
    } = grants;
    let fixed = [
        "run",
        "--rm",
        "--interactive",
        "--read-only",
        "--cap-drop=ALL",
        "--security-opt=no-new-privileges",
        // SELinux would deny the mounts, and `:Z` would relabel the user's files for good.
        "--security-opt=label=disable",
    ];
    let mut words = Vec::from(fixed.map(String::from));
    words.extend([
        format!("--name={}", instance.name),
        format!("--label={OWNER_LABEL}={owner}"),
        format!("--network={}", if grants.network { "host" } else { "none" }),
        format!("--memory={memory_mb}m"),
        format!("--memory-swap={memory_mb}m"),
        format!("--pids-limit={processes}"),
        format!("--tmpfs=/tmp:exec,size={memory_mb}m"),
        format!("--workdir={WORK}"),
        format!("--volume={}:{WORK}", instance.folder.display()),
        "--entrypoint=".to_owned(),
        "--env=HOME=/tmp".to_owned(),
    ]);
    // It runs as the user, whatever the image says, so that it can write to its folder.
    let user = platform::user_and_group();
    words.extend(user.map(|(user, group)| format!("--user={user}:{group}")));
    if kind == SandboxKind::Podman {
        words.push("--http-proxy=false".to_owned());
        // Rootless podman would map the user to another ID. Older releases refuse the flag to root.
        if user.is_none_or(|(user, _)| user != 0) {
            words.push("--userns=keep-id".to_owned());
        }
    }
    let mounts = grants.mounts.iter().map(|mount| (&**mount, inside(mount)));
    let mounts = mounts.chain(instance.shown.map(|shown| (shown, SHOWN.to_owned())));
    words.extend(mounts.map(|(outer, inner)| format!("--volume={}:{inner}:ro", outer.display())));
    words.extend(
        instance
            .variables
            .iter()
            .map(|(name, _)| format!("--env={name}")),
    );
    words.push(grants.image.clone());
    words.into_iter().map(Into::into).collect()
}

/// A mounted path as the container has it: the same, but `/C/x` for `C:\x`.
pub fn inside(path: &Path) -> String {
    let path = path.display().to_string();
    if path.starts_with('/') {
        path
    } else {
        format!("/{}", path.replace(':', "").replace('\\', "/"))
    }
}
