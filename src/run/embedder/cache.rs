//! Embeddings by embedder and content, in a SQLite file that the runs of one folder share.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use labelmill_learn::Embedding;
use rusqlite::{Connection, OptionalExtension};
use xxhash_rust::xxh3::xxh3_64;

/// It lies beside the logs.
pub const FILE_NAME: &str = "embeddings.sqlite";
/// How long another process's write is waited for.
const BUSY: Duration = Duration::from_secs(60);

pub struct Cache {
    database: Connection,
    embedder: i64,
}

impl Cache {
    /// With no file, nothing outlasts the run.
    pub fn open(file: Option<&Path>, embedder: &str) -> Result<Self> {
        let open = || {
            let database = file.map_or_else(Connection::open_in_memory, Connection::open)?;
            database.busy_timeout(BUSY)?;
            database.execute_batch(
                "CREATE TABLE IF NOT EXISTS embeddings
                 (embedder INTEGER, text BLOB, vector BLOB NOT NULL, PRIMARY KEY (embedder, text))",
            )?;
            rusqlite::Result::<_>::Ok(database)
        };
        let name = file.unwrap_or(Path::new(FILE_NAME)).display();
        Ok(Self {
            database: open().with_context(|| {
                format!("cannot keep embeddings in {name}; if it is damaged, delete it")
            })?,
            embedder: xxh3_64(embedder.as_bytes()).cast_signed(),
        })
    }

    pub fn get(&self, text: u128) -> Result<Option<Embedding>> {
        let sql = "SELECT vector FROM embeddings WHERE embedder = ?1 AND text = ?2";
        let mut query = self.database.prepare_cached(sql)?;
        let bytes = query.query_row((self.embedder, text.to_be_bytes()), |row| {
            row.get::<_, Vec<u8>>(0)
        });
        Ok(bytes.optional()?.map(|bytes| Embedding::from_bytes(&bytes)))
    }

    /// They are on disk when this returns.
    pub fn put(&self, embedded: &[(u128, Embedding)]) -> Result<()> {
        let transaction = self.database.unchecked_transaction()?;
        for (text, embedding) in embedded {
            let mut insert = transaction
                .prepare_cached("INSERT OR REPLACE INTO embeddings VALUES (?1, ?2, ?3)")?;
            insert.execute((self.embedder, text.to_be_bytes(), embedding.to_bytes()))?;
        }
        Ok(transaction.commit()?)
    }
}
