//! `labelmill tune`

use std::process::ExitCode;

use anyhow::Result;
use clap::{Arg, Args, ValueEnum};

use super::console;
use super::flags::{Flags, Offer};
use super::terminal::{Terminal, show};
use labelmill::ErrorKind;
use labelmill::commands::{self, TuneOptions};
use labelmill::job::{Mark, OptionInfo};

const EXAMPLES: &str = "Examples:
  labelmill tune --input gold.csv --codebook codebook.yaml --model gpt-6-luna --reflect_model gpt-6.2-sol --max_cost 2 --output tuned.yaml
  labelmill --input all.csv --codebook tuned.yaml --model gpt-6-luna";

#[derive(Args)]
#[command(rename_all = "snake_case", after_help = EXAMPLES)]
pub struct Tune {
    /// The model that reads the mistakes and rewrites the codebook [default: --model]
    #[arg(long, value_name = "NAME")]
    reflect_model: Option<String>,
    /// Its provider [default: --provider]
    #[arg(long, value_name = "NAME", hide_short_help = true)]
    reflect_provider: Option<String>,
    /// Its address [default: its provider's]
    #[arg(long, value_name = "URL", hide_short_help = true)]
    reflect_base_url: Option<String>,
    /// The dollars that you pay for a million of its tokens
    #[arg(long, value_name = "IN,OUT[,CACHED]", hide_short_help = true)]
    reflect_price: Option<String>,
    /// The most rewritings to try
    #[arg(long, value_name = "N", default_value_t = TuneOptions::default().max_proposals)]
    max_proposals: usize,
    /// The form of the result on standard output
    #[arg(long, value_enum, default_value_t = Form::Text)]
    format: Form,
    #[command(flatten)]
    flags: Flags<OfTuning>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Form {
    Text,
    Json,
}

/// The options of a run that say what is read and how the model is asked.
struct OfTuning;

impl Offer for OfTuning {
    fn includes(option: &OptionInfo) -> bool {
        const GROUPS: [&str; 8] = [
            "input",
            "model",
            "system_prompt",
            "temperature",
            "threads",
            "max_cost",
            "embedder",
            "validator_cmd",
        ];
        const OTHERS: [&str; 9] = [
            "random_seed",
            "cluster_by",
            "unknown_gold",
            "dry_run",
            "resume",
            "overwrite",
            "prompt_log_detail",
            "log_level",
            "quiet",
        ];
        const NEEDLESS: [&str; 4] = ["data_root", "raw_cells", "logprobs", "yes"];
        let mut headings = GROUPS
            .iter()
            .filter_map(|name| labelmill::Job::option(name))
            .map(|first| first.heading);
        headings.any(|heading| heading == option.heading) && !NEEDLESS.contains(&option.name)
            || OTHERS.contains(&option.name)
    }

    fn adapt(flag: Arg, option: &OptionInfo) -> Arg {
        let flag = flag.hide_short_help(!option.is(Mark::Essential));
        match option.name {
            "input" => flag.help("The table with the gold rows"),
            "output" => flag.help("The codebook to write, as a .yaml file"),
            "resume" => flag.help(
                "Go on with the tuning that writes --output; the same command does so anyway",
            ),
            "overwrite" => flag.help("Replace --output, and start again"),
            _ => flag,
        }
    }
}

impl Tune {
    pub fn run(self) -> Result<ExitCode> {
        let mut given = self.flags.given;
        let _scratch = commands::save_piped_table(&mut given, super::run::piped_input)?;
        let job = given.resolve()?;
        console::set_level(job.notice_level());
        let [input] = &job.files.input[..] else {
            return Err(ErrorKind::Usage
                .error("name one table with gold rows: --input FILE")
                .into());
        };
        let options = TuneOptions {
            reflect_model: self.reflect_model,
            reflect_provider: self.reflect_provider,
            reflect_base_url: self.reflect_base_url,
            reflect_price: self.reflect_price,
            max_proposals: self.max_proposals,
        };
        let terminal = Terminal::new(None)?;
        let tuning = commands::tune(&terminal.engine, &job, input, &options, &terminal)?;
        match (tuning, self.format) {
            (Some(tuning), Form::Text) => show(&tuning.to_string()),
            (Some(tuning), Form::Json) => show(&format!("{:#}\n", serde_json::json!(tuning))),
            (None, Form::Json) if !job.orders.dry_run => show("{\"state\": \"stopped\"}\n"),
            (None, _) => {}
        }
        Ok(ExitCode::SUCCESS)
    }
}
