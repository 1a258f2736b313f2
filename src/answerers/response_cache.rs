//! Replies by the hash of their request, in a SQLite file that any number of runs may share.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Once};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use labelmill_providers::{Finish, Reply, TokenLogprob, Usage};
use rusqlite::{Connection, OptionalExtension};
use serde::{Deserialize, Serialize};

use crate::sync::{lock, unblock};

/// "LMRC", in the file's header.
const APPLICATION_ID: i32 = 0x4C4D_5243;
/// How long another process's write is waited for.
const BUSY: Duration = Duration::from_secs(5);

pub struct ResponseCache {
    path: PathBuf,
    database: Arc<Mutex<Connection>>,
    warning: Once,
}

/// Stored data: fields may be added, never changed.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Stored {
    text: String,
    finish: Finish,
    served_model: Option<String>,
    /// Input, output and total.
    tokens: [Option<u64>; 3],
    logprobs: Vec<(Vec<u8>, Option<f64>)>,
}

impl ResponseCache {
    pub fn open(path: &Path) -> Result<Self> {
        let open = || -> Result<Connection> {
            crate::paths::make_parent(path)?;
            let database = Connection::open(path)?;
            database.busy_timeout(BUSY)?;
            let (id, tables): (i32, i64) = database.query_row(
                "SELECT application_id, (SELECT count(*) FROM sqlite_schema) FROM pragma_application_id",
                [],
                |row| Ok((row.get(0)?, row.get(1)?)),
            )?;
            ensure!(
                id == APPLICATION_ID || tables == 0,
                "it is another program's database"
            );
            database.execute_batch(&format!(
                "PRAGMA application_id = {APPLICATION_ID};
                 PRAGMA journal_mode = WAL;
                 PRAGMA synchronous = NORMAL;
                 CREATE TABLE IF NOT EXISTS replies (request BLOB PRIMARY KEY, reply TEXT NOT NULL);"
            ))?;
            Ok(database)
        };
        let database = open().with_context(|| {
            format!(
                "cannot use {} as a response cache; name a new file",
                path.display()
            )
        })?;
        Ok(Self {
            path: path.to_owned(),
            database: Arc::new(database.into()),
            warning: Once::new(),
        })
    }

    pub async fn get(&self, request: [u8; 32]) -> Option<Reply> {
        let found = self.query(move |database| {
            let mut query =
                database.prepare_cached("SELECT reply FROM replies WHERE request = ?1")?;
            let reply = query.query_row([request], |row| row.get::<_, String>(0));
            reply.optional()
        });
        let stored: Stored = serde_json::from_str(&found.await??).ok()?;
        let (mut reply, [input, output, total]) = (Reply::new(stored.text), stored.tokens);
        (reply.finish, reply.served_model) = (stored.finish, stored.served_model);
        reply.usage = Usage::new(input, output);
        reply.usage.total = total;
        reply.cost_usd = Some(0.0);
        reply.logprobs = stored
            .logprobs
            .into_iter()
            .map(|(bytes, logprob)| TokenLogprob::new(bytes, logprob))
            .collect();
        Some(reply)
    }

    pub async fn put(&self, request: [u8; 32], reply: &Reply) {
        let stored = Stored {
            text: reply.text.clone(),
            finish: reply.finish,
            served_model: reply.served_model.clone(),
            tokens: [reply.usage.input, reply.usage.output, reply.usage.total],
            logprobs: reply
                .logprobs
                .iter()
                .map(|token| (token.bytes.clone(), token.logprob))
                .collect(),
        };
        let Ok(json) = serde_json::to_string(&stored) else {
            return;
        };
        let insert = self.query(move |database| {
            let mut insert =
                database.prepare_cached("INSERT OR REPLACE INTO replies VALUES (?1, ?2)")?;
            insert.execute((request, json))
        });
        insert.await;
    }

    /// The log has every reply, so a cache that fails is no reason to stop.
    async fn query<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Option<T> {
        let database = Arc::clone(&self.database);
        let result = unblock(move || query(&lock(&database))).await;
        if let Err(error) = &result {
            self.warning.call_once(|| {
                let path = self.path.display();
                tracing::warn!("the response cache {path} fails ({error}); the run goes on");
            });
        }
        result.ok()
    }
}
