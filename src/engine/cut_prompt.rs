//! Notices a server that has dropped part of a prompt and answered all the same, as Ollama does.
//!
//! The only sign is the count of input tokens. It is compared with a count that no tokenizer goes below,
//! since a false alarm would stop a sound run.

use labelmill_providers::{Fault, FaultKind, Reply, Request};

/// No context window leaves fewer tokens than this, and a mock's constant usage seldom claims more.
const MIN_WINDOW_TOKENS: u64 = 1001;
/// How far a count that a context window has set may lie from a power of two.
const WINDOW_SLACK: u64 = 16;

/// Turns the reply to a prompt that was cut short into a fault that halts the run.
pub fn refuse_cut_prompt(request: &Request, reply: Reply) -> Result<Reply, Fault> {
    let usage = reply.usage;
    // Some servers leave the cached tokens out of the input.
    let read = (usage.input.unwrap_or(0))
        .saturating_add(usage.cached)
        .saturating_add(usage.cache_written);
    let Some(sent) = shortfall(request, read) else {
        return Ok(reply);
    };
    let message = format!(
        "the server cut the prompt short: it read {read} tokens of at least {sent}, so the model did not \
         see all of the instructions or of the row. Raise the server's context length (for Ollama, start it \
         with OLLAMA_CONTEXT_LENGTH={}), or send less: shorter rows, fewer examples or a lower \
         --prompt_batch_size",
        (sent * 3).next_power_of_two()
    );
    let mut fault = Fault::new(FaultKind::Fatal, message);
    fault.usage = usage;
    Err(fault)
}

/// The fewest tokens that the request can have, if `read` falls short of that.
fn shortfall(request: &Request, read: u64) -> Option<u64> {
    let bytes = request.system.len() + request.prefix.len() + request.row.len();
    // Spares nearly every request the count below.
    if read < MIN_WINDOW_TOKENS || read.saturating_mul(5) >= bytes as u64 {
        return None;
    }
    let row = min_tokens(&request.row);
    let sent = min_tokens(&request.system) + min_tokens(&request.prefix) + row;
    // A server may count only the row, having the rest in a cache that it does not report.
    let may_be_the_row = (row..=row * 3).contains(&read);
    let is_window_size = (read - WINDOW_SLACK).next_power_of_two() <= read + WINDOW_SLACK;
    (read < sent && (is_window_size || !may_be_the_row)).then_some(sent)
}

/// A lower bound for any tokenizer: nine tenths of a token for each word, and for each 16 letters of a long one.
/// Two Chinese, Japanese or Korean characters count as a word. Punctuation and spaces count for nothing.
fn min_tokens(text: &str) -> u64 {
    let of_word = |word: &str| {
        let letters = word.chars().filter(|letter| letter.is_alphanumeric());
        let sixteenths: u64 = letters
            .map(|letter| if letter >= '\u{2e80}' { 8 } else { 1 })
            .sum();
        if sixteenths == 0 {
            0
        } else {
            sixteenths.max(16)
        }
    };
    text.split_whitespace().map(of_word).sum::<u64>() / 16 * 9 / 10
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_count_that_no_tokenizer_gives_is_a_shortfall() {
        let words = |count: usize| "international ".repeat(count);
        for (prefix, row, read, is_cut) in [
            (words(5000), words(10), 2050, true),
            (words(10), words(9000), 5002, true),
            (words(3000), words(1500), 2050, true),
            (words(10), "語".repeat(9000), 2050, true),
            (words(10), "x".repeat(100_000), 4096, true),
            // One token for each long word.
            (words(5000), words(10), 5010, false),
            // Rules and indentation take few tokens.
            (words(1100), "=".repeat(90_000), 2500, false),
            (words(1100), " ".repeat(90_000), 2048, false),
            // The prefix came from a cache that is not reported.
            (words(5000), words(1500), 1700, false),
            (words(5000), words(10), 100, false),
            (words(5000), words(10), 1000, false),
        ] {
            let sizes = (prefix.len(), row.len(), read);
            let request = Request::new("".into(), prefix.into(), row);
            assert_eq!(shortfall(&request, read).is_some(), is_cut, "{sizes:?}");
        }
    }
}
