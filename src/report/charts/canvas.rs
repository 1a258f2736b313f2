//! A figure as a list of marks, saved as a PNG and its SVG twin.
//!
//! Lengths are pixels of the PNG, which is marked as 300 to the inch: text of size 30 prints at 7 points.

use std::io::Write;
use std::path::Path;

use anyhow::{Result, anyhow};
use plotters::prelude::{BitMapBackend, Color, DrawingBackend, IntoFont, RGBColor, SVGBackend};
use plotters::style::FontTransform;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::font::{self, Glyphs};
use crate::paths;

pub const INK: RGBColor = RGBColor(28, 35, 46);
pub const MUTED: RGBColor = RGBColor(92, 102, 116);
pub const GRID: RGBColor = RGBColor(222, 226, 232);
pub const WHITE: RGBColor = RGBColor(255, 255, 255);
/// Blue and orange stay apart under every common kind of colour blindness.
pub const BLUE: RGBColor = RGBColor(23, 85, 158);
pub const ORANGE: RGBColor = RGBColor(190, 74, 12);

/// The empty border of every figure.
pub const MARGIN: i32 = 36;
/// Where a figure can start below its [`Canvas::heading`].
pub const BELOW_HEADING: i32 = 150;

/// `colour` thinned with white; a strength of 1 leaves it as it is.
pub fn tint(colour: RGBColor, strength: f64) -> RGBColor {
    let thin = |channel: u8| {
        (255.0 - (255.0 - f64::from(channel)) * strength.clamp(0.0, 1.0)).round() as u8
    };
    RGBColor(thin(colour.0), thin(colour.1), thin(colour.2))
}

/// From the top left corner.
pub type Point = (i32, i32);

/// How a line of text is set. It is always centred across its reading direction.
#[derive(Clone, Copy)]
pub struct Type {
    size: i32,
    colour: RGBColor,
    anchor: HPos,
    upward: bool,
}

impl Type {
    /// Starts at its point.
    pub fn new(size: i32, colour: RGBColor) -> Self {
        Self {
            size,
            colour,
            anchor: HPos::Left,
            upward: false,
        }
    }

    pub fn centred(self) -> Self {
        Self {
            anchor: HPos::Center,
            ..self
        }
    }

    /// Ends at its point.
    pub fn ending(self) -> Self {
        Self {
            anchor: HPos::Right,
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

enum Shape {
    Rect(Point, Point),
    Line(Point, Point, u32),
    Dot(Point, u32),
}

/// Shapes are painted in the order given, and all text over them.
pub struct Canvas {
    width: i32,
    height: i32,
    shapes: Vec<(Shape, RGBColor)>,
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

    pub fn rect(&mut self, (x, y): Point, (width, height): (i32, i32), colour: RGBColor) {
        if width > 0 && height > 0 {
            self.shapes
                .push((Shape::Rect((x, y), (x + width, y + height)), colour));
        }
    }

    pub fn line(&mut self, from: Point, to: Point, width: i32, colour: RGBColor) {
        let (across, down) = ((to.0 - from.0).abs(), (to.1 - from.1).abs());
        let corner = (from.0.min(to.0) - width / 2, from.1.min(to.1) - width / 2);
        if across == 0 || down == 0 {
            self.rect(corner, (across + width, down + width), colour);
        } else {
            self.shapes
                .push((Shape::Line(from, to, width.unsigned_abs()), colour));
        }
    }

    pub fn dot(&mut self, centre: Point, radius: u32, colour: RGBColor) {
        self.shapes.push((Shape::Dot(centre, radius), colour));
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
        paths::replace(png, |file| self.write_png(file))?;
        paths::replace(&png.with_extension("svg"), |file| {
            Ok(file.write_all(self.svg()?.as_bytes())?)
        })
    }

    fn size(&self) -> (u32, u32) {
        (self.width.unsigned_abs(), self.height.unsigned_abs())
    }

    fn paint_shapes<B: DrawingBackend>(&self, backend: &mut B) -> Result<()> {
        for &(ref shape, colour) in &self.shapes {
            match *shape {
                Shape::Rect(from, to) => backend.draw_rect(from, to, &colour, true),
                Shape::Line(from, to, width) => {
                    backend.draw_path([from, to], &colour.stroke_width(width))
                }
                Shape::Dot(centre, radius) => backend.draw_circle(centre, radius, &colour, true),
            }
            .map_err(|error| anyhow!("cannot draw a chart: {error}"))?;
        }
        Ok(())
    }

    fn svg(&self) -> Result<String> {
        let mut svg = String::new();
        let mut backend = SVGBackend::with_string(&mut svg, self.size());
        backend.draw_rect((0, 0), (self.width, self.height), &WHITE, true)?;
        self.paint_shapes(&mut backend)?;
        for (text, at, style) in &self.texts {
            let turn = if style.upward {
                FontTransform::Rotate270
            } else {
                FontTransform::None
            };
            // plotters' sizes are 1.24 ems.
            let face = (font::FAMILY, f64::from(style.size) * 1.24)
                .into_font()
                .transform(turn);
            backend.draw_text(
                text,
                &face
                    .color(&style.colour)
                    .pos(Pos::new(style.anchor, VPos::Center)),
                *at,
            )?;
        }
        backend.present()?;
        drop(backend);
        Ok(svg)
    }

    fn write_png(&self, file: impl Write) -> Result<()> {
        const PER_METRE: u32 = 11_811;
        let (width, height) = self.size();
        let mut pixels = vec![255; width as usize * height as usize * 3];
        self.paint_shapes(&mut BitMapBackend::with_buffer(
            &mut pixels,
            (width, height),
        ))?;
        self.paint_texts(&mut pixels);

        let mut encoder = png::Encoder::new(file, width, height);
        encoder.set_color(png::ColorType::Rgb);
        encoder.set_compression(png::Compression::Fast);
        encoder.set_filter(png::Filter::Up);
        encoder.set_pixel_dims(Some(png::PixelDimensions {
            xppu: PER_METRE,
            yppu: PER_METRE,
            unit: png::Unit::Meter,
        }));
        let mut writer = encoder.write_header()?;
        writer.write_image_data(&pixels)?;
        Ok(writer.finish()?)
    }

    fn paint_texts(&self, pixels: &mut [u8]) {
        let mut glyphs = Glyphs::default();
        for &(
            ref text,
            at,
            Type {
                size,
                colour,
                anchor,
                upward,
            },
        ) in &self.texts
        {
            let start = match anchor {
                HPos::Left => 0,
                HPos::Center => -font::width(text, size) / 2,
                HPos::Right => -font::width(text, size),
            };
            // Half the height of an x, as in the SVG.
            let baseline = size * 28 / 100;
            glyphs.draw(text, size, |along, down, coverage| {
                let (along, down) = (along + start, down + baseline);
                let (x, y) = if upward {
                    (at.0 + down, at.1 - along)
                } else {
                    (at.0 + along, at.1 + down)
                };
                if x >= 0 && x < self.width && y >= 0 && y < self.height {
                    let pixel = (y * self.width + x) as usize * 3;
                    pixels[pixel] = blend(pixels[pixel], colour.0, coverage);
                    pixels[pixel + 1] = blend(pixels[pixel + 1], colour.1, coverage);
                    pixels[pixel + 2] = blend(pixels[pixel + 2], colour.2, coverage);
                }
            });
        }
    }
}

fn blend(under: u8, over: u8, coverage: u8) -> u8 {
    ((under as u32 * (255 - coverage as u32) + over as u32 * coverage as u32) / 255) as u8
}
