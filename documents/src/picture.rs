//! Pictures: turned upright, and scaled to what a provider uses.

use std::io::{BufRead, Cursor, Seek};

use anyhow::{Context, Result, ensure};
use image::codecs::jpeg::JpegEncoder;
use image::metadata::Orientation;
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader};

use crate::catch_panic;

/// As base64 this is 5 MB, the lowest limit among providers.
const MAX_SENT_BYTES: usize = 3_700_000;
/// Bounds the memory of decoding.
const MAX_PIXELS: u64 = 120_000_000;
const JPEG_QUALITY: u8 = 88;

/// The formats that every provider takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names are the formats")]
pub enum PictureFormat {
    Png,
    Jpeg,
    Webp,
}

/// A picture as it is sent.
#[derive(Clone, Debug)]
pub struct Picture {
    /// The encoded file.
    pub bytes: Vec<u8>,
    /// Its format.
    pub format: PictureFormat,
    /// Its width and height, in pixels.
    pub size: (u32, u32),
}

fn decoder<'a>(
    file: impl BufRead + Seek + 'a,
) -> Result<(impl ImageDecoder + 'a, Option<ImageFormat>)> {
    let reader = ImageReader::new(file).with_guessed_format()?;
    let format = reader.format();
    let decoder = reader
        .into_decoder()
        .context("it is no readable PNG, JPEG, WebP or GIF")?;
    let (width, height) = decoder.dimensions();
    ensure!(
        u64::from(width) * u64::from(height) <= MAX_PIXELS,
        "it has {width} by {height} pixels, past the limit of 120 million"
    );
    Ok((decoder, format))
}

/// The size at which a picture is sent, from its header alone.
pub fn picture_size(file: impl BufRead + Seek, max_side: u32) -> Result<(u32, u32)> {
    let (width, height) = catch_panic(|| Ok(decoder(file)?.0.dimensions()))?;
    let scale = (f64::from(max_side) / f64::from(width.max(height))).min(1.0);
    let scaled = |side: u32| (f64::from(side) * scale).ceil() as u32;
    Ok((scaled(width), scaled(height)))
}

impl Picture {
    /// A file that is upright, small enough and in a usual format goes as it is.
    pub fn prepare(bytes: Vec<u8>, max_side: u32) -> Result<Self> {
        catch_panic(|| {
            let (mut decoder, format) = decoder(Cursor::new(&bytes))?;
            let (size, orientation) = (decoder.dimensions(), decoder.orientation()?);
            let format = match format {
                Some(ImageFormat::Png) => Some(PictureFormat::Png),
                Some(ImageFormat::Jpeg) => Some(PictureFormat::Jpeg),
                Some(ImageFormat::WebP) => Some(PictureFormat::Webp),
                _ => None,
            };
            let is_too_large = size.0.max(size.1) > max_side;
            let is_fit = !is_too_large
                && orientation == Orientation::NoTransforms
                && bytes.len() <= MAX_SENT_BYTES;
            if let Some(format) = format.filter(|_| is_fit) {
                drop(decoder);
                return Ok(Self {
                    bytes,
                    format,
                    size,
                });
            }
            let mut image = DynamicImage::from_decoder(decoder).context("it is damaged")?;
            if is_too_large {
                image = image.thumbnail(max_side, max_side);
            }
            image.apply_orientation(orientation);
            Self::encode(&image, format == Some(PictureFormat::Jpeg))
        })
    }

    /// PNG keeps text and lines sharp, so only a photograph or a file that would be too large becomes JPEG.
    fn encode(image: &DynamicImage, is_photograph: bool) -> Result<Self> {
        let (size, mut bytes) = ((image.width(), image.height()), Vec::new());
        if !is_photograph {
            image.write_to(Cursor::new(&mut bytes), ImageFormat::Png)?;
            if bytes.len() <= MAX_SENT_BYTES {
                return Ok(Self {
                    bytes,
                    format: PictureFormat::Png,
                    size,
                });
            }
            bytes.clear();
        }
        JpegEncoder::new_with_quality(&mut bytes, JPEG_QUALITY).encode_image(&image.to_rgb8())?;
        Ok(Self {
            bytes,
            format: PictureFormat::Jpeg,
            size,
        })
    }
}

#[cfg(test)]
mod tests {
    use image::ImageEncoder;

    use super::*;

    #[test]
    fn a_picture_is_turned_upright_and_scaled_down() {
        // TIFF data with one tag: the orientation 6, which is a quarter turn to the right.
        let exif = b"II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0\x06\0\0\0\0\0\0\0";
        let mut bytes = Vec::new();
        let mut encoder = JpegEncoder::new(&mut bytes);
        encoder.set_exif_metadata(exif.to_vec()).unwrap();
        encoder.encode_image(&image::RgbImage::new(80, 40)).unwrap();
        assert_eq!(picture_size(Cursor::new(&bytes), 20).unwrap(), (20, 10));
        let picture = Picture::prepare(bytes, 20).unwrap();
        assert_eq!(
            (picture.size, picture.format),
            ((10, 20), PictureFormat::Jpeg)
        );
        assert_eq!(
            Picture::prepare(picture.bytes.clone(), 20).unwrap().bytes,
            picture.bytes
        );
    }
}
