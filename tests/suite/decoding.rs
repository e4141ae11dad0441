//! Decoding files that are made here.

use image::codecs::jpeg::JpegEncoder;
use image::{
    DynamicImage, ImageBuffer, ImageEncoder, ImageFormat, Luma, LumaA, Rgb, RgbImage, Rgba,
};
use jdl::features::{Decoder, Image};

use crate::support::*;

fn png(picture: impl Into<DynamicImage>) -> Vec<u8> {
    let mut bytes = std::io::Cursor::new(Vec::new());
    picture.into().write_to(&mut bytes, ImageFormat::Png).unwrap();
    bytes.into_inner()
}

fn jpeg(picture: &RgbImage, orientation: u8) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut encoder = JpegEncoder::new_with_quality(&mut bytes, 98);
    // A little-endian TIFF header, and one entry: tag 0x112, a single short.
    encoder
        .set_exif_metadata(
            [
                b"II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0",
                &[orientation, 0, 0, 0, 0, 0, 0, 0][..],
            ]
            .concat(),
        )
        .unwrap();
    encoder.encode_image(picture).unwrap();
    bytes
}

fn ramp() -> RgbImage {
    RgbImage::from_fn(96, 64, |x, y| Rgb([2 * x as u8, 3 * y as u8, (x * y / 30) as u8]))
}

#[test]
fn transparency_lies_over_white_and_deep_colour_is_scaled() {
    let decoded = |bytes: Vec<u8>| Decoder::default().decode(&bytes).unwrap();
    let pixel = |values: &[u8]| Image::from_bytes(1, 1, values.to_vec()).unwrap();
    assert_eq!(
        decoded(png(ImageBuffer::from_pixel(1, 1, Rgba([0u8, 100, 255, 51])))),
        pixel(&[204, 224, 255])
    );
    assert_eq!(decoded(png(ImageBuffer::from_pixel(1, 1, LumaA([7u8, 0])))), pixel(&[255]));
    assert_eq!(decoded(png(ImageBuffer::from_pixel(1, 1, Luma([0x8080u16])))), pixel(&[128]));
}

#[test]
fn exif_orientation_is_applied() {
    use image::imageops::{flip_horizontal, rotate90, rotate180, rotate270};
    let upright = Image::from_bytes(96, 64, ramp().into_raw()).unwrap().to_grey();
    for (orientation, stored) in [
        (1, ramp()),
        (2, flip_horizontal(&ramp())),
        (3, rotate180(&ramp())),
        (6, rotate270(&ramp())),
        (8, rotate90(&ramp())),
    ] {
        let decoded = Decoder::default().decode(&jpeg(&stored, orientation)).unwrap();
        approx::assert_relative_eq!(decoded.to_grey()[..], upright[..], epsilon = 0.02);
    }
}

#[test]
fn a_damaged_file_is_refused_by_name() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("caf\u{e9} 1.JPG");
    for whole in [png(ramp()), jpeg(&ramp(), 1)] {
        std::fs::write(&path, &whole).unwrap();
        assert_eq!(Decoder::default().open(&path).unwrap().width(), 96);
        for kept in [0, 20, whole.len() / 2, whole.len() * 9 / 10] {
            std::fs::write(&path, &whole[..kept]).unwrap();
            refused(Decoder::default().open(&path), &["caf\u{e9} 1.JPG"]);
        }
    }
}

#[test]
fn a_huge_header_is_refused_before_decoding() {
    let mut bytes = jpeg(&ramp(), 1);
    let frame = bytes.windows(2).position(|marker| marker == [0xff, 0xc0]).unwrap();
    bytes[frame + 5..frame + 9].fill(0xff);
    refused(Decoder::default().decode(&bytes), &["65535 × 65535", "120000000", "max_pixels"]);
    refused(Decoder::default().max_pixels(6143).decode(&png(ramp())), &["96 × 64", "6143"]);
}

#[test]
fn a_folder_is_no_image() {
    assert!(!Decoder::is_image(tempfile::tempdir().unwrap()).unwrap());
}
