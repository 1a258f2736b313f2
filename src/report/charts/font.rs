//! The embedded typeface: how wide a text is, and what its glyphs look like.

use std::collections::HashMap;
use std::sync::LazyLock;

use ab_glyph::{Font, FontRef, GlyphId, PxScale, point};
use unicode_normalization::UnicodeNormalization;

/// What an SVG asks its viewer for. Verdana has nearly the same widths, so the layout holds.
pub const FAMILY: &str = "DejaVu Sans, Verdana, sans-serif";

static FONT: LazyLock<FontRef<'static>> = LazyLock::new(|| {
    FontRef::try_from_slice(dejavu::sans::regular()).expect("the embedded font is valid")
});

/// The width of one line, in pixels, at an em of `size` pixels.
pub fn width(text: &str, size: i32) -> i32 {
    text.chars()
        .map(|letter| advance(FONT.glyph_id(letter), size))
        .sum::<f32>()
        .ceil() as i32
}

/// A user's text as one line of at most `room` pixels. The middle gives way, because long labels
/// often share their beginning.
pub fn fit(text: &str, size: i32, room: i32) -> String {
    const ENOUGH: usize = 200;
    let mut letters: Vec<char> = text.nfc().map(printable).collect();
    if letters.len() > 2 * ENOUGH {
        letters.splice(ENOUGH..letters.len() - ENOUGH, ['…']);
    }
    let wide = |letter: &char| advance(FONT.glyph_id(*letter), size);
    if letters.iter().map(wide).sum::<f32>() <= room as f32 {
        return letters.into_iter().collect();
    }
    let count = |side: &mut dyn Iterator<Item = &char>, share: f32| {
        let mut left = (room as f32 - wide(&'…')) * share;
        side.take_while(|letter| {
            left -= wide(letter);
            left >= 0.0
        })
        .count()
    };
    let (head, tail) = (
        count(&mut letters.iter(), 0.55),
        count(&mut letters.iter().rev(), 0.45),
    );
    letters
        .iter()
        .take(head)
        .chain(&['…'])
        .chain(letters.iter().skip(letters.len() - tail))
        .collect()
}

/// XML forbids control codes and the two non-characters, escaped or not.
fn printable(letter: char) -> char {
    if letter.is_control() || matches!(letter, '\u{fffe}' | '\u{ffff}') {
        ' '
    } else {
        letter
    }
}

fn advance(glyph: GlyphId, size: i32) -> f32 {
    FONT.h_advance_unscaled(glyph) * per_unit(size)
}

fn per_unit(size: i32) -> f32 {
    size as f32 / FONT.units_per_em().unwrap_or(2048.0)
}

/// Rasterises each glyph once. plotters' own text does so for every use, and drops the side bearings.
#[derive(Default)]
pub struct Glyphs(HashMap<(char, i32), Glyph>);

struct Glyph {
    advance: f32,
    /// Offset from the pen, and coverage out of 255.
    ink: Vec<(i32, i32, u8)>,
}

impl Glyphs {
    /// Calls `dab` with each inked pixel, measured from the start of the baseline.
    pub fn draw(&mut self, text: &str, size: i32, mut dab: impl FnMut(i32, i32, u8)) {
        let mut pen = 0.0_f32;
        for letter in text.chars() {
            let glyph = self
                .0
                .entry((letter, size))
                .or_insert_with(|| Glyph::new(letter, size));
            let start = pen.round() as i32;
            for &(x, y, coverage) in &glyph.ink {
                dab(start + x, y, coverage);
            }
            pen += glyph.advance;
        }
    }
}

impl Glyph {
    fn new(letter: char, size: i32) -> Self {
        let id = FONT.glyph_id(letter);
        let scale = PxScale::from(FONT.height_unscaled() * per_unit(size));
        let mut ink = Vec::new();
        if let Some(outline) =
            FONT.outline_glyph(id.with_scale_and_position(scale, point(0.0, 0.0)))
        {
            let corner = outline.px_bounds().min;
            outline.draw(|x, y, coverage| {
                if coverage > 0.01 {
                    ink.push((
                        corner.x as i32 + x as i32,
                        corner.y as i32 + y as i32,
                        (coverage * 255.0) as u8,
                    ));
                }
            });
        }
        Self {
            advance: advance(id, size),
            ink,
        }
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
}
