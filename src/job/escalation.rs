//! Options of a cascade, and the settings of its stronger model.

use super::Mark::*;
use super::option::options;
use super::{BASELINE, Job, Settings, usage, values};
use crate::error::Result;
use crate::record::ConfidenceFrom;

options! {
    /// A cascade's stronger model, and which rows go on to it.
    pub struct Escalation ("Cascade") {
        /// Send the doubtful rows on to this stronger model
        #[option(value("NAME"), marks(&[NotForHarness]))]
        pub escalate_model: Option<String>,
        /// Escalate the rows whose confidence is below this
        #[option(value("CONFIDENCE"), between(0, 1), alternative("escalation"))]
        pub escalate_below: Option<f64>,
        /// Escalate just enough that, with 95% probability, this share of the labels is the stronger model's
        #[option(
            value("SHARE"),
            between(0, 1),
            conflicts(&["escalate_below"]),
            alternative("escalation")
        )]
        pub target_agreement: Option<f64>,
        /// The stronger model's provider [default: --provider; after the baseline, openai]
        #[option(value("NAME"), normalized(values::lower_case))]
        pub escalate_provider: Option<String>,
        /// The stronger model's address [default: its provider's]
        #[option(value("URL"))]
        pub escalate_base_url: Option<String>,
        /// The dollars that you pay for a million of the stronger model's tokens
        #[option(value("IN,OUT[,CACHED]"), normalized(values::price))]
        pub escalate_price: Option<String>,
        /// A control, key or limit of the stronger model's own, such as reasoning_effort=high; NAME= unsets one
        #[option(value("NAME=VALUE"), normalized(own_option))]
        pub escalate_option: Vec<String>,
    }
}

fn own_option(text: &str) -> Result<String, String> {
    let (name, value) = text
        .split_once('=')
        .ok_or("give NAME=VALUE, such as temperature=0")?;
    let name = name.trim_start_matches('-').replace('-', "_");
    if Job::is_marked(&name, PerModel) {
        Ok(format!("{name}={value}"))
    } else {
        let allowed = Job::options().iter().filter(|option| option.is(PerModel));
        let names: Vec<_> = allowed.map(|option| option.name).collect();
        Err(format!("NAME is one of {}", names.join(", ")))
    }
}

impl Job {
    pub(crate) fn is_cascade(&self) -> bool {
        self.escalation.escalate_model.is_some()
    }

    /// The run as the stronger model would make it alone.
    pub(crate) fn escalated(&self) -> Result<Option<Self>> {
        self.check_escalation()?;
        let Escalation {
            escalate_model: Some(model),
            escalate_provider,
            escalate_base_url,
            ..
        } = &self.escalation
        else {
            return Ok(None);
        };
        let mut config = self.config();
        config.retain(|name, _| {
            let is_shared = self.connection.is_baseline() || !Self::is_marked(name, FirstModelOnly);
            let is_of_cascade = name.starts_with("escalate_") || name == "target_agreement";
            is_shared && !is_of_cascade && name != "load_params"
        });
        // The baseline has no use for an address, a key or a price, so those that are given are meant for this model.
        config.insert(
            "provider".into(),
            Some(self.connection.provider())
                .filter(|name| *name != BASELINE)
                .into(),
        );
        if self.connection.is_baseline() {
            config.shift_remove("model");
        }
        let (mut shared, mut own) = (Settings::stored(&config), Settings::default());
        own.set("model", model);
        for (name, value) in [
            ("provider", escalate_provider),
            ("base_url", escalate_base_url),
            ("price", &self.escalation.escalate_price),
        ] {
            value.iter().for_each(|value| own.set(name, value));
        }
        for (name, value) in self
            .escalation
            .escalate_option
            .iter()
            .filter_map(|option| option.split_once('='))
        {
            if value.is_empty() {
                shared.remove(name)
            } else {
                own.set(name, value)
            }
        }
        let has_own_key = ["api_key_var", "api_key_file", "no_auth"]
            .iter()
            .any(|name| own.has(name));
        let mut strong = own.over(shared).resolve()?;
        if !has_own_key
            && (self.connection.is_baseline()
                || strong.connection.provider() == self.connection.provider())
        {
            strong.experiment.keys = self.experiment.keys.clone();
        }
        strong.orders = self.orders.clone();
        Ok(Some(strong))
    }

    /// Not part of [`Self::checked`], which also sees the flags of a `--resume` before the stored ones join them.
    fn check_escalation(&self) -> Result<()> {
        let Escalation {
            escalate_model,
            escalate_below,
            target_agreement,
            escalate_provider,
            ..
        } = &self.escalation;
        let has_rule = escalate_below.or(*target_agreement).is_some();
        let has_more = escalate_provider.is_some()
            || self.escalation.escalate_base_url.is_some()
            || self.escalation.escalate_price.is_some()
            || !self.escalation.escalate_option.is_empty();
        let lacks_logprobs =
            self.scoring.confidence_from == ConfidenceFrom::Logprobs && !self.controls.logprobs;
        Err(usage(match escalate_model.as_deref().map(str::trim) {
            None if !has_rule && !has_more => return Ok(()),
            None | Some("") => "name the stronger model of the cascade with --escalate_model",
            _ if !has_rule => {
                "say which rows go on to --escalate_model: add --target_agreement 0.95, or --escalate_below 0.8"
            }
            _ if escalate_provider.as_deref() == Some(BASELINE) => {
                "the baseline can only come first in a cascade: --provider baseline"
            }
            _ if self.rows.num_samples > 1 => {
                "a cascade gives each row one answer: drop --num_samples, or --escalate_model"
            }
            _ if lacks_logprobs && !self.connection.is_baseline() => {
                "a cascade with --confidence_from logprobs needs --logprobs"
            }
            _ => return Ok(()),
        }))
    }
}
