//! Tokens that admit people, stored only as hashes.

use std::fs;
use std::io::Write;
use std::path::PathBuf;

use axum::http::{HeaderMap, header};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use sha2::{Digest, Sha256};

use crate::figures::hex;
use crate::job::usage;
use crate::{Result, paths};

const MAX_NAME_CHARS: usize = 60;

/// A folder with a file for each token, named by its SHA-256 and holding its owner's name.
///
/// Nothing is kept in memory, so a token that another process issues or revokes counts at once.
#[derive(Clone, Debug)]
pub struct Tokens {
    folder: PathBuf,
}

impl Tokens {
    /// The folder is made with the first token.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        let folder = folder.into();
        Self { folder }
    }

    /// A new token for `owner`. It cannot be shown again.
    pub fn issue(&self, owner: &str) -> Result<String> {
        let owner = owner.trim();
        let length = owner.chars().count();
        if !(1..=MAX_NAME_CHARS).contains(&length) || owner.contains(char::is_control) {
            return Err(usage(format!(
                "a name has 1 to {MAX_NAME_CHARS} characters, on one line"
            )));
        }
        let token = format!("lm_{}", hex(&rand::random::<[u8; 24]>()));
        paths::replace(&self.file(&token), |out| {
            Ok(out.write_all(owner.as_bytes())?)
        })?;
        Ok(token)
    }

    /// Whose token this is, if it is valid.
    pub fn owner(&self, token: &str) -> Option<String> {
        fs::read_to_string(self.file(token)).ok()
    }

    /// Everyone who has a token, in order.
    pub fn owners(&self) -> Vec<String> {
        let mut owners: Vec<_> = self.all().map(|(_, owner)| owner).collect();
        owners.sort();
        owners.dedup();
        owners
    }

    /// Revokes every token of `owner`.
    pub fn revoke(&self, owner: &str) -> Result<()> {
        let theirs: Vec<_> = self.all().filter(|(_, name)| name == owner).collect();
        if theirs.is_empty() {
            return Err(usage(format!("nobody called {owner} has a token")));
        }
        theirs
            .iter()
            .try_for_each(|(file, _)| Ok(fs::remove_file(file)?))
    }

    /// The owner of a request's token, sent as a bearer token or as the password of a login.
    pub(crate) fn sender(&self, headers: &HeaderMap) -> Option<String> {
        let authorization = headers.get(header::AUTHORIZATION)?.to_str().ok()?;
        match authorization.split_once(' ')? {
            ("Bearer", token) => self.owner(token),
            ("Basic", login) => {
                let login = String::from_utf8(BASE64_STANDARD.decode(login).ok()?).ok()?;
                self.owner(login.split_once(':')?.1)
            }
            _ => None,
        }
    }

    fn file(&self, token: &str) -> PathBuf {
        self.folder.join(hex(&Sha256::digest(token.trim())))
    }

    fn all(&self) -> impl Iterator<Item = (PathBuf, String)> {
        let entries = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        entries.filter_map(|entry| Some((entry.path(), fs::read_to_string(entry.path()).ok()?)))
    }
}
