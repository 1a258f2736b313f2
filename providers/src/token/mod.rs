//! Vertex's short-lived access tokens: where they come from, and when they are due again.

mod command;
mod oauth;

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use secrecy::SecretString;

use crate::{Env, Settings};

const TOKEN_COMMAND: &str = "gcloud auth application-default print-access-token";
const LOGIN_COMMAND: &str = "gcloud auth application-default login";
pub(crate) const COMMAND_VARIABLE: &str = "VERTEX_ACCESS_TOKEN_COMMAND";

/// A token, and how long it lasts.
pub(crate) struct Token {
    pub value: SecretString,
    pub lifetime: Duration,
}

impl Token {
    /// When to renew a token fetched now. The wall clock is used because it goes on while a laptop sleeps.
    pub fn due(&self) -> SystemTime {
        tracing::debug!("the Vertex token lasts {} s", self.lifetime.as_secs());
        SystemTime::now() + (self.lifetime - Duration::from_secs(300).min(self.lifetime / 2))
    }
}

/// The token command, else Application Default Credentials.
pub(crate) struct Source {
    env: Env,
    /// Of a token that a command prints.
    lifetime: Duration,
    may_log_in: bool,
}

impl Source {
    pub fn new(settings: &Settings, env: &Env) -> Self {
        let names = [
            "VERTEX_ACCESS_TOKEN_REFRESH_SECONDS",
            "VERTEX_TOKEN_REFRESH_SECONDS",
            "VERTEX_ACCESS_TOKEN_TTL_SECONDS",
        ];
        let from_env = || names.iter().find_map(|name| env.get(name)?.parse().ok());
        let seconds = settings
            .vertex_access_token_refresh_seconds
            .or_else(from_env)
            .unwrap_or(3300);
        let off = |value: &str| {
            matches!(
                value.to_lowercase().as_str(),
                "0" | "false" | "no" | "n" | "off"
            )
        };
        Self {
            env: env.clone(),
            lifetime: Duration::from_secs(seconds.clamp(60, 86_400)),
            may_log_in: settings
                .vertex_auto_adc_login
                .unwrap_or(!env.get("VERTEX_AUTO_ADC_LOGIN").is_some_and(off)),
        }
    }

    /// The first token. A user who has never logged in is taken through Google's login, if the client offers that.
    pub async fn first(&self) -> Result<Token, String> {
        match (self.fetch().await, self.env.login) {
            (Err(why), Some(log_in))
                if self.may_log_in && credentials_file(&self.env).is_none() =>
            {
                let line = self
                    .env
                    .get("VERTEX_ADC_LOGIN_COMMAND")
                    .unwrap_or(LOGIN_COMMAND);
                let command = command::shell(line, &self.env).into_std();
                match tokio::task::spawn_blocking(move || log_in(command)).await {
                    Ok(Ok(status)) if status.success() => self.fetch().await,
                    Ok(Ok(status)) => Err(format!("{why}, and the login failed ({status})")),
                    Ok(Err(error)) => {
                        Err(format!("{why}, and the login cannot be started: {error}"))
                    }
                    Err(_) => Err(why),
                }
            }
            (result, _) => result,
        }
    }

    pub async fn fetch(&self) -> Result<Token, String> {
        let run = async |name, line| match command::last_line(line, &self.env).await {
            Ok(value) => Ok(Token {
                value,
                lifetime: self.lifetime,
            }),
            Err(failure) => Err(format!("{name} {failure}")),
        };
        if let Some(line) = self.env.get(COMMAND_VARIABLE) {
            return run(COMMAND_VARIABLE, line).await;
        }
        let token = match (
            credentials_file(&self.env),
            self.env.get("GCE_METADATA_HOST"),
        ) {
            (Some(path), _) => oauth::from_file(&path, &self.env).await?,
            (None, Some(host)) => Some(oauth::from_metadata_server(host).await?),
            (None, None) => None,
        };
        match token {
            Some(token) => Ok(token),
            // gcloud knows the rarer kinds of credential, and a Google machine's own.
            None => run(TOKEN_COMMAND, TOKEN_COMMAND).await,
        }
    }

    /// The project that is billed for a user's own credentials.
    pub fn quota_project(&self) -> Option<String> {
        let in_file = || {
            oauth::Credentials::read(&credentials_file(&self.env)?)
                .ok()?
                .quota_project_id
        };
        self.env
            .get("GOOGLE_CLOUD_QUOTA_PROJECT")
            .map(str::to_owned)
            .or_else(in_file)
    }
}

/// The file of Application Default Credentials: the one named, or gcloud's if it exists.
pub(crate) fn credentials_file(env: &Env) -> Option<PathBuf> {
    let folder = |name| env.get(name).map(PathBuf::from);
    let usual = crate::platform::settings_folder(folder);
    let config = folder("CLOUDSDK_CONFIG").or(usual.map(|usual| usual.join("gcloud")));
    let found = config
        .map(|config| config.join("application_default_credentials.json"))
        .filter(|path| path.is_file());
    folder("GOOGLE_APPLICATION_CREDENTIALS").or(found)
}

/// Runs a login command where the user can answer it, and waits for its end.
pub type Login = fn(std::process::Command) -> std::io::Result<std::process::ExitStatus>;

impl Env {
    /// Sets how Google's login is run when Vertex finds no credentials. Without one, that is an error.
    #[must_use]
    pub fn with_login(mut self, login: Option<Login>) -> Self {
        self.login = login;
        self
    }
}
