//! What a mistyped name was probably meant to be.

/// The name that is a slip of the fingers away from `typed`, if there is one.
pub fn closest<'a>(typed: &str, names: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = typed
        .get(..typed.floor_char_boundary(64))?
        .to_lowercase()
        .replace('-', "_");
    let near = |name: &'a str| {
        let edits = strsim::osa_distance(&typed, name);
        let is_part = typed.len().min(name.len()) >= 4
            && (name.starts_with(&typed) || typed.starts_with(name));
        (edits <= name.len().div_ceil(4) || is_part).then_some((edits, name))
    };
    names
        .into_iter()
        .filter_map(near)
        .min()
        .map(|(_, name)| name)
}

/// The likely spelling, or else all the choices.
pub fn advice<'a>(typed: &str, names: impl IntoIterator<Item = &'a str>) -> String {
    let names: Vec<_> = names.into_iter().collect();
    match closest(typed, names.iter().copied()) {
        Some(name) => format!("did you mean {name}?"),
        None => format!("the choices are {}", names.join(", ")),
    }
}
