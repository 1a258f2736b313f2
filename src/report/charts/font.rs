//! The embedded typeface: how wide a text is, and the fonts that a figure is rendered with.

use std::sync::{Arc, LazyLock};

use resvg::usvg::{FontdbResolver, fontdb};
use skrifa::instance::{LocationRef, Size};
use skrifa::{FontRef, MetadataProvider};
use unicode_normalization::UnicodeNormalization;

/// What an SVG asks its viewer for. Verdana has nearly the same widths, so the layout holds.
pub const FAMILY: &str = "DejaVu Sans, Verdana, sans-serif";

static FONT: LazyLock<FontRef<'static>> =
    LazyLock::new(|| FontRef::new(dejavu::sans::regular()).expect("the embedded font is valid"));

/// The embedded font, and the system's if `texts` need them. Listing those can take a second.
pub fn fonts_for<'a>(texts: impl Iterator<Item = &'a str>) -> FontdbResolver {
    let glyphs = FONT.charmap();
    let lacks_some = texts
        .flat_map(str::chars)
        .any(|letter| glyphs.map(letter).is_none());
    FontdbResolver::new(move || {
        let mut fonts = fontdb::Database::new();
        fonts.load_font_source(fontdb::Source::Binary(Arc::new(dejavu::sans::regular())));
        if lacks_some {
            fonts.load_system_fonts();
        }
        fonts
    })
}

/// The width of one line, in pixels, at an em of `size` pixels.
pub fn width(text: &str, size: i32) -> i32 {
    text.chars().map(advances(size)).sum::<f32>().ceil() as i32
}

/// A user's text as one line of at most `room` pixels. The middle gives way, because long labels
/// often share their beginning.
pub fn fit(text: &str, size: i32, room: i32) -> String {
    const ENOUGH: usize = 200;
    let mut letters: Vec<char> = text.nfc().map(printable).collect();
    if letters.len() > 2 * ENOUGH {
        letters.splice(ENOUGH..letters.len() - ENOUGH, ['…']);
    }
    let wide = advances(size);
    if letters.iter().copied().map(&wide).sum::<f32>() > room as f32 {
        let count = |side: &mut dyn Iterator<Item = &char>, share: f32| {
            let mut left = (room as f32 - wide('…')) * share;
            side.take_while(|letter| {
                left -= wide(**letter);
                left >= 0.0
            })
            .count()
        };
        let head = count(&mut letters.iter(), 0.55);
        let tail = count(&mut letters.iter().rev(), 0.45);
        letters.splice(head..letters.len() - tail, ['…']);
    }
    letters.into_iter().collect()
}

/// XML forbids control codes and the two non-characters, escaped or not.
fn printable(letter: char) -> char {
    if letter.is_control() || matches!(letter, '\u{fffe}' | '\u{ffff}') {
        ' '
    } else {
        letter
    }
}

/// A letter that the embedded font lacks counts as a whole em, which is the width of a Chinese character.
fn advances(size: i32) -> impl Fn(char) -> f32 {
    let (glyphs, em) = (FONT.charmap(), size as f32);
    let metrics = FONT.glyph_metrics(Size::new(em), LocationRef::default());
    move |letter| {
        let advance = glyphs
            .map(letter)
            .and_then(|glyph| metrics.advance_width(glyph));
        advance.unwrap_or(em)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_name_keeps_both_ends_and_fits() {
        let short = fit(&format!("card_{}_arrival", "x".repeat(5000)), 20, 300);
        assert!(
            short.starts_with("card_") && short.ends_with("_arrival") && short.contains('…'),
            "{short}"
        );
        assert!(width(&short, 20) <= 300);
    }

    #[test]
    fn accents_are_composed_and_control_codes_dropped() {
        assert_eq!(fit("r\u{30c}ec\u{30c}\u{1b}λόγος", 20, 300), "řeč λόγος");
    }

    #[test]
    fn chinese_labels_get_room_for_their_characters() {
        assert_eq!(width("正面评价", 20), 80);
    }
}
