//! Decides how far a checkpoint may say that the CSV has got. A row counts only once it is on disk,
//! or a power cut could leave a checkpoint that vouches for rows that are gone.

use std::collections::VecDeque;
use std::fs::File;
use std::path::Path;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

const SYNC_EVERY: Duration = Duration::from_secs(1);

pub struct Durable {
    /// Results before this byte of the log are in the CSV, on disk.
    pub results_from: u64,
    /// The next ticket and the log's length at some moments: no later ticket has an earlier record.
    marks: VecDeque<(u64, u64)>,
    /// The sync under way, and what `results_from` becomes if it succeeds.
    syncing: Option<(JoinHandle<bool>, u64)>,
    /// When the last sync started, and the log's length then.
    synced: (Instant, u64),
}

impl Durable {
    pub fn new(results_from: u64) -> Self {
        Self {
            results_from,
            marks: VecDeque::new(),
            syncing: None,
            synced: (Instant::now(), 0),
        }
    }

    /// Follows the clock, off the caller's thread. `tickets` are the first unwritten one and the next
    /// one, or `None` while the CSV is not known to hold what it should.
    pub fn tick(&mut self, tickets: Option<(u64, u64)>, log: &File, log_len: u64, csv: &Path) {
        if let Some((sync, reached)) = self.syncing.take_if(|(sync, _)| sync.is_finished())
            && sync.join().unwrap_or(false)
        {
            self.results_from = self.results_from.max(reached);
        }
        if self.syncing.is_some() || self.synced.0.elapsed() < SYNC_EVERY {
            return;
        }
        let mut reached = self.results_from;
        if let Some((unwritten, next)) = tickets {
            self.marks.push_back((next, log_len));
            while let Some((_, place)) = self.marks.pop_front_if(|(ticket, _)| *ticket <= unwritten)
            {
                reached = place;
            }
        }
        let news = (reached, log_len) != (self.results_from, self.synced.1);
        self.synced = (Instant::now(), log_len);
        if let (true, Ok(log)) = (news, log.try_clone()) {
            let csv = csv.to_owned();
            self.syncing = std::thread::Builder::new()
                .spawn(move || sync(&log, &csv))
                .ok()
                .map(|sync| (sync, reached));
        }
    }

    /// Takes back what was said of results from `place` on.
    pub fn retreat(&mut self, place: u64) {
        self.results_from = self.results_from.min(place);
        self.syncing.take_if(|(_, reached)| *reached > place);
    }

    /// Syncs now, when every result so far is in the CSV.
    pub fn reach(&mut self, log: &File, log_len: u64, csv: &Path) {
        if self.results_from < log_len && sync(log, csv) {
            self.marks.clear();
            self.results_from = log_len;
        }
    }
}

fn sync(log: &File, csv: &Path) -> bool {
    // Some network disks cannot sync at all; they still get their checkpoints.
    let done = |result: std::io::Result<()>| {
        result.map_or_else(
            |error| {
                matches!(
                    error.kind(),
                    std::io::ErrorKind::Unsupported | std::io::ErrorKind::InvalidInput
                )
            },
            |()| true,
        )
    };
    done(log.sync_data())
        & done(
            File::options()
                .append(true)
                .open(csv)
                .and_then(|csv| csv.sync_data()),
        )
}
