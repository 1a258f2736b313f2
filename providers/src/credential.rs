//! Finding the key, and the header that carries it.

use base64::prelude::{BASE64_STANDARD, Engine};
use http::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};

use crate::mask::Mask;
use crate::{Dialect, Endpoint, Env, SetupError};

/// Whether a value is the stand-in from a sample `.env`.
pub(crate) fn is_placeholder(value: &str) -> bool {
    let value = value.trim().to_lowercase().replace('_', "-");
    value.is_empty()
        || ["your-", "replace-", "changeme", "<"]
            .iter()
            .any(|start| value.starts_with(start))
        || (value.contains("your-") && value.contains("api-key"))
        || value.ends_with("...")
}

/// Whether a credential for Vertex is an API key, and not an access token.
pub(crate) fn is_google_api_key(key: &str) -> bool {
    key.starts_with("AIza") || key.starts_with("AQ.")
}

/// The key that the user gave: in the settings, in a file, or in the variable.
pub(crate) fn find_key(endpoint: &Endpoint, env: &Env) -> Result<Option<String>, SetupError> {
    let settings = &endpoint.settings;
    if settings.no_auth {
        return Ok(None);
    }
    let (key, source) = match (&settings.api_key_file, &settings.api_key) {
        (Some(path), _) => {
            // The path is not shown: it may be the key itself, given to the wrong flag.
            let bytes = std::fs::read(path).map_err(|error| {
                SetupError::NoCredential(format!(
                    "cannot read the file named by --api_key_file: {error}"
                ))
            })?;
            let key = crate::env::decode(path, &bytes)?;
            if is_placeholder(&key) {
                return Err(SetupError::NoCredential(format!(
                    "{} holds no key",
                    path.display()
                )));
            }
            (key, path.display().to_string())
        }
        (None, Some(key)) if !is_placeholder(key) => (key.clone(), "api_key".into()),
        _ => (
            env.get(endpoint.key_var()).unwrap_or_default().to_owned(),
            endpoint.key_var().to_owned(),
        ),
    };
    if is_placeholder(&key) {
        return Ok(None);
    }
    let key = key.trim().trim_start_matches("Bearer ");
    if !key.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(SetupError::NoCredential(format!(
            "the key in {source} has a space, a line break or a character outside ASCII; paste it again, alone"
        )));
    }
    Ok(Some(key.to_owned()))
}

/// Fails unless this endpoint can do without a key.
pub(crate) fn allow_none(endpoint: &Endpoint, env: &Env) -> Result<(), SetupError> {
    let name = endpoint.key_var();
    let is_usual = endpoint.preset.key_vars.iter().any(|usual| usual == name);
    if endpoint.settings.no_auth
        || endpoint.base.has_credential()
        || (endpoint.preset.key_optional && is_usual)
    {
        return Ok(());
    }
    let state = if env.get(name).is_some() {
        "holds only a placeholder"
    } else {
        "is not set"
    };
    Err(SetupError::NoCredential(format!(
        "no API key for {}: {name} {state}; put {name}=… in a file named .env in this folder, \
         or pass --no_auth if the server needs no key",
        endpoint.provider()
    )))
}

/// The headers of every request: the preset's own, the URL's login, and the key.
pub(crate) fn headers(
    endpoint: &Endpoint,
    key: Option<&str>,
    mask: &mut Mask,
) -> Result<HeaderMap, SetupError> {
    let mut headers = HeaderMap::new();
    let mut add = |name: &str, value: &str| {
        let wrong = || {
            SetupError::Invalid(format!(
                "a header of {} is not valid in HTTP",
                endpoint.provider()
            ))
        };
        let mut value = HeaderValue::from_str(value).map_err(|_| wrong())?;
        value.set_sensitive(true);
        headers.insert(HeaderName::try_from(name).map_err(|_| wrong())?, value);
        Ok(())
    };
    for (name, value) in &endpoint.preset.headers {
        add(name, value)?;
        if crate::is_credential(name) {
            mask.add(value.trim_start_matches("Bearer "));
        }
    }
    if let Some(login) = &endpoint.base.login {
        let encoded = BASE64_STANDARD.encode(login);
        add(AUTHORIZATION.as_str(), &format!("Basic {encoded}"))?;
        mask.add(&encoded);
    }
    if let Some(key) = key {
        let usual = match endpoint.dialect {
            _ if endpoint.is_vertex() && is_google_api_key(key) => "x-goog-api-key",
            Dialect::Anthropic => "x-api-key",
            Dialect::Gemini if !endpoint.is_vertex() => "x-goog-api-key",
            _ => AUTHORIZATION.as_str(),
        };
        match endpoint.preset.key_header.as_deref().unwrap_or(usual) {
            name if AUTHORIZATION == name => add(name, &format!("Bearer {key}"))?,
            name => add(name, key)?,
        }
        mask.add(key);
    }
    Ok(headers)
}
