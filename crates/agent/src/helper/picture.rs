//! Images and videos, as a model can be shown them.

use std::{io::Cursor, path::Path, process::Command};

use base64::{Engine, prelude::BASE64_STANDARD};
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader};

use super::{Outcome, output_of};
use crate::message::Image;

/// Providers shrink a larger image, and charge for the time that it takes to send.
const LONGEST_SIDE: u32 = 1568;
/// What is larger as a PNG is a photograph, and loses nothing as a JPEG.
const PNG_BYTES: usize = 512 << 10;
const COLUMNS: u32 = 4;
const ROWS: u32 = 3;

pub(super) fn of_file(path: &Path) -> Outcome<Image> {
    if !path.metadata()?.is_file() {
        return Err("it is not a regular file".into());
    }
    let reader = ImageReader::open(path)?.with_guessed_format()?;
    if !reader.format().is_some_and(|format| format.reading_enabled()) {
        return Err("it is no PNG, JPEG, GIF or WebP image".into());
    }
    let mut decoder = reader.into_decoder()?;
    image::Limits::default().reserve(decoder.total_bytes())?;
    // A phone stores a photograph on its side.
    let orientation = decoder.orientation()?;
    let mut picture = DynamicImage::from_decoder(decoder)?;
    picture.apply_orientation(orientation);
    encoded(picture)
}

/// Frames at even intervals, in rows. Also returns its length in seconds.
pub(super) fn of_video(path: &Path) -> Outcome<(Image, f64)> {
    // A playlist could name an address.
    let input = |program| {
        let mut command = Command::new(program);
        command.args(["-v", "error", "-protocol_whitelist", "file", "-i"]).arg(path);
        command
    };
    let length = output_of(
        input("ffprobe").args(["-show_entries", "format=duration", "-of", "csv=p=0"]),
        "ffmpeg",
    )?;
    let seconds = String::from_utf8_lossy(&length).trim().parse().ok().filter(|it| *it > 0.0);
    let seconds: f64 = seconds.ok_or("its length is not known")?;
    let (frames, width, height) = (COLUMNS * ROWS, LONGEST_SIDE / COLUMNS, LONGEST_SIDE / ROWS);
    let filter = format!(
        "fps={frames}/{seconds},scale={width}:{height}:force_original_aspect_ratio=decrease,tile={COLUMNS}x{ROWS}"
    );
    let arguments = ["-vf", &filter, "-frames:v", "1", "-f", "image2pipe", "-c:v", "png", "-"];
    let sheet = output_of(input("ffmpeg").args(arguments), "ffmpeg")?;
    Ok((encoded(image::load_from_memory(&sheet)?)?, seconds))
}

fn encoded(mut picture: DynamicImage) -> Outcome<Image> {
    if picture.width().max(picture.height()) > LONGEST_SIDE {
        picture = picture.thumbnail(LONGEST_SIDE, LONGEST_SIDE);
    }
    let (mut format, mut bytes) = (ImageFormat::Png, Cursor::new(Vec::new()));
    picture.write_to(&mut bytes, format)?;
    if bytes.get_ref().len() > PNG_BYTES {
        (format, bytes) = (ImageFormat::Jpeg, Cursor::default());
        picture.write_to(&mut bytes, format)?;
    }
    Ok(Image {
        media_type: format.to_mime_type().into(),
        base64: BASE64_STANDARD.encode(bytes.into_inner()),
        width: picture.width(),
        height: picture.height(),
    })
}
