//! A figure as a list of marks, saved as an SVG and as a PNG that is rendered from it.
//!
//! Lengths are pixels of the PNG, which is marked as 300 to the inch: text of size 30 prints at 7 points.

use std::fmt;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result};
use resvg::tiny_skia::{Pixmap, Transform};
use resvg::usvg;

use super::font;
use crate::paths;

/// Red, green and blue.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Colour(pub u8, pub u8, pub u8);

impl fmt::Display for Colour {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "#{:02X}{:02X}{:02X}", self.0, self.1, self.2)
    }
}

pub const INK: Colour = Colour(28, 35, 46);
pub const MUTED: Colour = Colour(92, 102, 116);
pub const GRID: Colour = Colour(222, 226, 232);
pub const WHITE: Colour = Colour(255, 255, 255);
/// Blue and orange stay apart under every common kind of colour blindness.
pub const BLUE: Colour = Colour(23, 85, 158);
pub const ORANGE: Colour = Colour(190, 74, 12);

/// The empty border of every figure.
pub const MARGIN: i32 = 36;
/// Where a figure can start below its [`Canvas::heading`].
pub const BELOW_HEADING: i32 = 150;

/// `colour` thinned with white; a strength of 1 leaves it as it is.
pub fn tint(colour: Colour, strength: f64) -> Colour {
    let thin = |channel: u8| {
        (255.0 - (255.0 - f64::from(channel)) * strength.clamp(0.0, 1.0)).round() as u8
    };
    Colour(thin(colour.0), thin(colour.1), thin(colour.2))
}

/// From the top left corner.
pub type Point = (i32, i32);

/// How a line of text is set. It is always centred across its reading direction.
#[derive(Clone, Copy)]
pub struct Type {
    size: i32,
    colour: Colour,
    /// SVG's `text-anchor`.
    anchor: &'static str,
    upward: bool,
}

impl Type {
    /// Starts at its point.
    pub fn new(size: i32, colour: Colour) -> Self {
        Self {
            size,
            colour,
            anchor: "start",
            upward: false,
        }
    }

    pub fn centred(self) -> Self {
        Self {
            anchor: "middle",
            ..self
        }
    }

    /// Ends at its point.
    pub fn ending(self) -> Self {
        Self {
            anchor: "end",
            ..self
        }
    }

    /// Reads from bottom to top.
    pub fn upward(self) -> Self {
        Self {
            upward: true,
            ..self
        }
    }
}

/// Shapes are painted in the order given, and all text over them.
pub struct Canvas {
    width: i32,
    height: i32,
    /// As SVG elements.
    shapes: Vec<String>,
    texts: Vec<(String, Point, Type)>,
}

impl Canvas {
    pub fn new(width: i32, height: i32) -> Self {
        Self {
            width,
            height,
            shapes: Vec::new(),
            texts: Vec::new(),
        }
    }

    pub fn rect(&mut self, (x, y): Point, (width, height): (i32, i32), colour: Colour) {
        if width > 0 && height > 0 {
            self.shapes.push(format!(
                r#"<rect x="{x}" y="{y}" width="{width}" height="{height}" fill="{colour}"/>"#
            ));
        }
    }

    pub fn line(&mut self, from: Point, to: Point, width: i32, colour: Colour) {
        let (across, down) = ((to.0 - from.0).abs(), (to.1 - from.1).abs());
        let corner = (from.0.min(to.0) - width / 2, from.1.min(to.1) - width / 2);
        if across == 0 || down == 0 {
            self.rect(corner, (across + width, down + width), colour);
        } else {
            let ((x1, y1), (x2, y2)) = (from, to);
            self.shapes.push(format!(
                r#"<path d="M{x1} {y1}L{x2} {y2}" stroke="{colour}" stroke-width="{width}"/>"#
            ));
        }
    }

    pub fn dot(&mut self, (x, y): Point, radius: u32, colour: Colour) {
        self.shapes.push(format!(
            r#"<circle cx="{x}" cy="{y}" r="{radius}" fill="{colour}"/>"#
        ));
    }

    /// Text that comes from a user must have been through [`font::fit`].
    pub fn text(&mut self, text: impl Into<String>, at: Point, style: Type) {
        self.texts.push((text.into(), at, style));
    }

    /// A title and a quieter line under it, in a band of their own that is easy to crop.
    pub fn heading(&mut self, title: &str, details: &str) {
        let room = self.width - 2 * MARGIN;
        self.text(
            font::fit(title, 34, room),
            (MARGIN, MARGIN + 16),
            Type::new(34, INK),
        );
        self.text(
            font::fit(details, 24, room),
            (MARGIN, MARGIN + 64),
            Type::new(24, MUTED),
        );
    }

    /// Writes the PNG, and the SVG beside it.
    pub fn save(&self, png: &Path) -> Result<()> {
        let svg = self.svg();
        paths::replace(png, |file| self.write_png(&svg, file))?;
        paths::replace(&png.with_extension("svg"), |file| {
            Ok(file.write_all(svg.as_bytes())?)
        })
    }

    fn svg(&self) -> String {
        let (width, height, family) = (self.width, self.height, font::FAMILY);
        let mut lines = vec![
            format!(
                r#"<svg width="{width}" height="{height}" viewBox="0 0 {width} {height}" font-family="{family}" xmlns="http://www.w3.org/2000/svg">"#
            ),
            format!(r#"<rect width="{width}" height="{height}" fill="{WHITE}"/>"#),
        ];
        lines.extend(self.shapes.iter().cloned());
        lines.extend(
            self.texts
                .iter()
                .map(|(text, at, style)| text_element(text, *at, *style)),
        );
        lines.join("\n") + "\n</svg>\n"
    }

    fn write_png(&self, svg: &str, file: impl Write) -> Result<()> {
        const PER_METRE: u32 = 11_811;
        let (width, height) = (self.width.unsigned_abs(), self.height.unsigned_abs());
        let fonts = font::fonts_for(self.texts.iter().map(|(text, ..)| text.as_str()));
        let resolvers = usvg::Resolvers {
            font: &fonts,
            ..usvg::Resolvers::default()
        };
        let tree = usvg::Tree::from_str(svg, &usvg::Options::default(), &resolvers)?;
        let mut pixels = Pixmap::new(width, height).context("the chart has no size")?;
        resvg::render(&tree, Transform::identity(), &mut pixels.as_mut());

        let mut encoder = png::Encoder::new(file, width, height);
        // The background is opaque, so premultiplied colours are the plain ones.
        encoder.set_color(png::ColorType::Rgba);
        encoder.set_compression(png::Compression::Fast);
        encoder.set_filter(png::Filter::Up);
        encoder.set_pixel_dims(Some(png::PixelDimensions {
            xppu: PER_METRE,
            yppu: PER_METRE,
            unit: png::Unit::Meter,
        }));
        let mut writer = encoder.write_header()?;
        writer.write_image_data(pixels.data())?;
        Ok(writer.finish()?)
    }
}

fn text_element(text: &str, (x, y): Point, style: Type) -> String {
    let Type {
        size,
        colour,
        anchor,
        upward,
    } = style;
    let turn = match upward {
        true => format!(r#" transform="rotate(270 {x} {y})""#),
        false => String::new(),
    };
    // Half the height of an x below the point.
    let baseline = y + size * 28 / 100;
    let text = text
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;");
    format!(
        r#"<text x="{x}" y="{baseline}" font-size="{size}" text-anchor="{anchor}" fill="{colour}"{turn}>{text}</text>"#
    )
}
