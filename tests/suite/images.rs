//! Dense SIFT against its definition.

use std::f64::consts::PI;

use approx::assert_relative_eq;
use jdl::features::{DenseSift, FeatureExtractor, FlatPatches, Image};
use proptest::prelude::*;

use crate::support::*;

/// Noisy waves, whose direction tells the class.
pub fn scene(class: usize, variant: u64, width: usize, height: usize) -> Image {
    let (noise, angle) =
        (Data::new(variant).uniform(width, height), class as f64 + 0.03 * variant as f64);
    let shade = |i: usize| {
        let (x, y) = ((i % width) as f64, (i / width) as f64);
        (0.5 + 0.3
            * (0.5 * (x * angle.cos() + y * angle.sin()) + (0.1 * x).sin() + variant as f64).sin()
            + 0.2 * noise[i]) as f32
    };
    Image::from_floats(width, height, (0..width * height).map(shade).collect()).unwrap()
}

/// One descriptor, pixel by pixel. `grey` is indexed by (x, y).
fn naive_descriptor(
    grey: &Matrix,
    left: usize,
    top: usize,
    patch: usize,
    flat: FlatPatches,
) -> Matrix {
    let (smoothing, derivative) = (
        [0.02193, 0.22851, 0.49912, 0.22851, 0.02193],
        [-0.46405, -0.53595, 0.0, 0.53595, 0.46405],
    );
    let filter = |x: usize, y: usize, across: [f64; 5], down: [f64; 5]| -> f64 {
        let near = |at: usize, tap: usize, end: usize| (at + tap).saturating_sub(2).min(end - 1);
        (0..25)
            .map(|tap| {
                across[tap % 5]
                    * down[tap / 5]
                    * grey[(near(x, tap % 5, grey.nrows()), near(y, tap / 5, grey.ncols()))]
            })
            .sum()
    };
    let size = patch as f64 / 4.0;
    let weight = |pixel: usize, cell: usize| {
        (1.0 - (pixel as f64 + 0.5 - size * (cell as f64 + 0.5)).abs() / size).max(0.0)
    };
    let mut descriptor = Matrix::zeros(128, 1);
    for (x, y) in (0..patch * patch).map(|pixel| (pixel % patch, pixel / patch)) {
        let (gx, gy) = (
            filter(left + x, top + y, derivative, smoothing),
            filter(left + x, top + y, smoothing, derivative),
        );
        for entry in 0..128 {
            let response = gx.hypot(gy)
                * (gy.atan2(gx) - (entry % 8) as f64 * PI / 4.0).cos().max(0.0).powi(9);
            descriptor[entry] += response * weight(x, entry / 8 % 4) * weight(y, entry / 32);
        }
    }
    if descriptor.norm() < 1.0 && flat == FlatPatches::Short {
        descriptor.map(|value| value.min(0.2))
    } else {
        descriptor.normalize().map(|value| value.min(0.2)).normalize()
    }
}

proptest! {
    #![proptest_config(seeded(16))]

    #[test]
    fn dense_sift_follows_its_definition(seed: u64, patch in prop_oneof![Just(16usize), 4..20usize], step in 3..24usize, room in (0..26usize, 0..26usize), contrast in prop_oneof![Just(0.5), Just(0.01)], unit: bool) {
        let (width, height, flat) = (patch + room.0, patch + room.1, if unit { FlatPatches::Unit } else { FlatPatches::Short });
        let grey = (Data::new(seed).uniform(width, height) * contrast).add_scalar(0.5);
        let image = Image::from_floats(width, height, cast::<f32>(&grey).as_slice().to_vec())?;
        let descriptors = DenseSift::default().patches([patch]).step(step).flat_patches(flat).extract(&image)?;
        let (across, down) = (room.0 / step + 1, room.1 / step + 1);
        prop_assert_eq!(descriptors.matrix().ncols(), across * down);
        for (j, position) in descriptors.positions().unwrap().iter().enumerate() {
            let (left, top) = (room.0 % step / 2 + j % across * step, room.1 % step / 2 + j / across * step);
            assert_relative_eq!(wide(descriptors.matrix().columns(j, 1)), naive_descriptor(&grey, left, top, patch, flat), epsilon = 1e-4);
            assert_relative_eq!(position[..], [(2 * left + patch) as f32 / (2 * width) as f32, (2 * top + patch) as f32 / (2 * height) as f32][..], epsilon = 1e-6);
        }
    }

    #[test]
    fn root_and_colour_follow_their_definitions(seed: u64, weight in 0.1..4.0) {
        let rgb = (Data::new(seed).uniform(3, 256) * 0.5).add_scalar(0.5);
        let image = Image::from_floats(16, 16, cast::<f32>(&rgb).as_slice().to_vec())?;
        let describe = |sift: DenseSift| wide(sift.extract(&image).unwrap().matrix());
        let plain = describe(DenseSift::default());
        let roots = plain.map(f64::sqrt);
        let mut expected = (roots.add_scalar(-roots.mean()).normalize() * plain.norm()).resize_vertically(176, 0.0);
        for (pixel, colour) in rgb.column_iter().enumerate() {
            let (r, g, b, cell) = (colour[0], colour[1], colour[2], pixel / 64 * 4 + pixel % 16 / 4);
            let luma = 0.299 * r + 0.587 * g + 0.114 * b;
            for (k, value) in [(r - g) / 2f64.sqrt(), (r + g - 2.0 * b) / 6f64.sqrt(), (luma - 0.5) / 2.0].into_iter().enumerate() {
                expected[128 + 3 * cell + k] += weight / 4.0 * value / 16.0;
            }
        }
        let expected = &expected / expected.norm().max(1.0);
        assert_relative_eq!(describe(DenseSift::default().root(true).colour(weight)), expected, epsilon = 1e-5);
    }

    #[test]
    fn a_patch_and_its_mirror_image_have_one_descriptor(seed: u64, quarter in 1..8usize) {
        let side = 4 * quarter;
        let rgb = (Data::new(seed).uniform(3, side * side) * 0.5).add_scalar(0.5);
        let mirrored = Matrix::from_fn(3, side * side, |k, i| rgb[(k, i / side * side + side - 1 - i % side)]);
        let describe = |pixels: &Matrix, mirror| {
            let image = Image::from_floats(side, side, cast::<f32>(pixels).as_slice().to_vec()).unwrap();
            wide(DenseSift::default().patches([side]).colour(1.0).mirror(mirror).extract(&image).unwrap().matrix())
        };
        let found = describe(&rgb, true);
        assert_relative_eq!(found, describe(&mirrored, true), epsilon = 1e-5);
        let near = [&rgb, &mirrored].map(|pixels| (describe(pixels, false) - &found).amax() < 1e-5);
        prop_assert_ne!(near[0], near[1]);
    }
}

#[test]
fn patch_sizes_follow_one_another_and_those_too_large_are_left_out() {
    let describe = |sides: &[usize]| {
        let sift = DenseSift::default().patches(sides.iter().copied());
        sift.extract(&scene(1, 0, 40, 30)).unwrap().matrix().iter().copied().collect::<Vec<_>>()
    };
    assert_eq!(describe(&[24, 31, 8]), [describe(&[24]), describe(&[8])].concat());
}

#[test]
fn a_grey_picture_has_the_colours_of_its_rgb_copy() {
    let grey = scene(1, 0, 90, 70);
    let copy = grey.to_grey().iter().flat_map(|&shade| [shade; 3]).collect();
    let sift = DenseSift::default().colour(3.0).max_side(60);
    assert_relative_eq!(
        wide(sift.extract(&grey).unwrap().matrix()),
        wide(sift.extract(&Image::from_floats(90, 70, copy).unwrap()).unwrap().matrix()),
        epsilon = 1e-4
    );
}

#[test]
fn a_large_picture_is_described_like_the_same_scene_drawn_small() {
    let draw = |scale: usize, channels: usize| {
        let shade = |i: usize| {
            let [x, y] = [i / channels % (60 * scale), i / channels / (60 * scale)]
                .map(|pixel| (pixel as f32 + 0.5) / scale as f32);
            // Fine stripes that only the large picture has must be filtered out, not aliased.
            let stripes = if scale > 1 { 0.1 * (i / channels % 2) as f32 } else { 0.05 };
            0.45 + 0.4 * (0.3 * x + 2.0 * (0.2 * y).sin()).sin() + stripes
        };
        let image = Image::from_floats(
            60 * scale,
            40 * scale,
            (0..2400 * scale * scale * channels).map(shade).collect(),
        )
        .unwrap();
        wide(DenseSift::default().max_side(60).extract(&image).unwrap().matrix())
    };
    assert_relative_eq!(draw(3, 3), draw(1, 1), epsilon = 0.01);
}

#[test]
fn a_constant_picture_has_zero_descriptors() {
    for (shade, side, flat) in
        [(0, 40, FlatPatches::Short), (200, 40, FlatPatches::Unit), (255, 777, FlatPatches::Unit)]
    {
        let image = Image::from_bytes(side, side, vec![shade; side * side * 3]).unwrap();
        assert_eq!(
            DenseSift::default().flat_patches(flat).extract(&image).unwrap().matrix().amax(),
            0.0
        );
    }
}

#[test]
fn bad_pictures_and_settings_are_refused() {
    let blank = |width, height| Image::from_bytes(width, height, vec![0; width * height]).unwrap();
    refused(DenseSift::default().extract(&blank(15, 40)), &["15 × 40", "at least 16"]);
    refused(
        DenseSift::default().extract(&blank(3000, 10)),
        &["3000 × 10", "300 × 1", "at least 16"],
    );
    refused(DenseSift::default().step(0).extract(&blank(40, 40)), &["step is 0"]);
    refused(Image::from_bytes(usize::MAX, usize::MAX, vec![0]), &["1 values"]);
    refused(Image::from_floats(2, 1, vec![0.0, f32::NAN]), &["value 1", "NaN"]);
    refused(blank(9, 9).crop(5, 0, 5, 5), &["5 × 5", "9 × 9"]);
    refused(DenseSift::default().patches([]).extract(&blank(40, 40)), &["patches is []"]);
    refused(DenseSift::default().colour(-1.0).extract(&blank(40, 40)), &["colour is -1"]);
    let ramp = Image::from_bytes(3, 2, vec![1, 2, 3, 4, 5, 6]).unwrap();
    assert_eq!(ramp.crop(1, 1, 2, 1).unwrap(), Image::from_bytes(2, 1, vec![5, 6]).unwrap());
}
