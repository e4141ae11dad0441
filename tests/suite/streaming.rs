//! Training from sources, a step at a time, and in shards.

use std::cell::Cell;
use std::ops::Range;

use approx::assert_relative_eq;
use jdl::learn::{Order, Sharing};
use jdl::{Error, Jdl, SampleSource, Samples, Sink};

use crate::support::*;

/// Some of the samples of each class, pushed in blocks with the classes taking turns.
struct Shard<'a> {
    classes: &'a [Matrix],
    ranges: Vec<Range<usize>>,
    block: usize,
    /// Whether the next pass fails half-way.
    fail: Cell<bool>,
}

impl<'a> Shard<'a> {
    fn new(classes: &'a [Matrix], ranges: &[Range<usize>], block: usize) -> Self {
        Self { classes, ranges: ranges.to_vec(), block, fail: Cell::new(false) }
    }
}

impl SampleSource<f64> for Shard<'_> {
    fn dimension(&self) -> usize {
        self.classes[0].nrows()
    }

    fn classes(&self) -> usize {
        self.classes.len()
    }

    fn read(&self, sink: &mut Sink<'_, f64>) -> jdl::Result<()> {
        for offset in (0..PER_CLASS).step_by(self.block) {
            for (class, range) in
                self.ranges.iter().enumerate().filter(|(_, range)| offset < range.len())
            {
                let first = range.start + offset;
                sink.push(
                    class,
                    first as u64,
                    self.classes[class].columns(first, self.block.min(range.end - first)),
                )?;
                if self.fail.take() {
                    return Err(Error::other("the disk went away"));
                }
            }
        }
        Ok(())
    }
}

const PER_CLASS: usize = 3000;
const ALL: [Range<usize>; 3] = [0..PER_CLASS, 0..PER_CLASS, 0..PER_CLASS];

fn data() -> (Planted, Vec<Matrix>) {
    let planted = Data::new(1).planted(10, 3, 3, 3, PER_CLASS);
    let classes = (0..3)
        .map(|class| Matrix::from_fn(10, PER_CLASS, |i, j| planted.samples[(i, 3 * j + class)]))
        .collect();
    (planted, classes)
}

fn jdl() -> Jdl<f64> {
    Jdl::new(8).sharing(Sharing::Fixed(2)).initial_rounds(2).rounds(2)
}

#[test]
fn a_stream_gives_the_bits_of_samples_in_memory() {
    let (planted, classes) = data();
    for jdl in [jdl(), jdl().order(Order::ClassByClass)] {
        let expected =
            jdl.fit(&Samples::labelled(&planted.samples, &planted.labels).unwrap()).unwrap();
        assert!(
            [7, 1000]
                .iter()
                .all(|&block| jdl.fit(&Shard::new(&classes, &ALL, block)).unwrap() == expected)
        );
    }
}

#[test]
fn merged_shards_give_the_model_of_one_pass() {
    let (_, classes) = data();
    let shards = [
        Shard::new(&classes, &[0..1000, 0..0, 0..PER_CLASS], 64),
        Shard::new(&classes, &[1000..PER_CLASS, 0..PER_CLASS, 0..0], 64),
    ];
    for jdl in [jdl().atoms(40), jdl().order(Order::ClassByClass), jdl().unsupervised()] {
        let mut training = jdl.start(10, 3).unwrap();
        while !training.is_done() {
            let mut statistics = training.measure(&shards[1]).unwrap();
            statistics.merge(&training.measure(&shards[0]).unwrap()).unwrap();
            training.advance(statistics).unwrap();
        }
        let (sharded, whole) =
            (training.model().unwrap(), jdl.fit(&Shard::new(&classes, &ALL, 64)).unwrap());
        assert_relative_eq!(
            sharded.report().objectives()[..],
            whole.report().objectives()[..],
            max_relative = 1e-9
        );
        assert_relative_eq!(
            sharded.dictionaries()[0].matrix(),
            whole.dictionaries()[0].matrix(),
            epsilon = 1e-6
        );
        refused(training.measure(&shards[0]), &["over"]);
    }
}

#[test]
fn a_failed_pass_leaves_the_training_usable() {
    let (_, classes) = data();
    let (source, mut training) = (Shard::new(&classes, &ALL, 64), jdl().start(10, 3).unwrap());
    assert!(matches!(training.model(), Err(Error::Stopped)));
    while !training.is_done() {
        source.fail.set(true);
        refused(training.step(&source), &["the disk went away"]);
        training.step(&source).unwrap();
    }
    assert_eq!(training.model().unwrap(), jdl().fit(&source).unwrap());
}

#[test]
fn other_samples_rounds_or_settings_are_refused() {
    let (_, classes) = data();
    let (source, mut training) = (Shard::new(&classes, &ALL, 64), jdl().start(10, 3).unwrap());
    refused(
        training.step(&Shard::new(&classes, &[0..9, 0..0, 0..9], 64)),
        &["class 1 has no samples"],
    );
    training.step(&source).unwrap();
    let earlier = training.measure(&source).unwrap();
    training.step(&source).unwrap();
    refused(training.measure(&source).unwrap().merge(&earlier), &["different rounds"]);
    refused(training.advance(earlier), &["another round"]);
    refused(
        training.step(&Shard::new(&classes, &[0..PER_CLASS, 0..PER_CLASS, 1..PER_CLASS], 64)),
        &["class 2", "3000", "2999"],
    );

    let mut changed = classes.clone();
    changed[1].column_mut(17).neg_mut();
    refused(training.step(&Shard::new(&changed, &ALL, 64)), &["class 1", "values"]);
    changed[1][(4, 130)] = f64::NAN;
    refused(
        training.step(&Shard::new(&changed, &ALL, 64)),
        &["class 1", "NaN", "row 4, column 130"],
    );
    refused(training.step(&Shard::new(&classes[..2], &ALL[..2], 64)), &["classes is 2", "3"]);
    refused(jdl().eta(0.2).resume(training.clone()), &["other settings"]);
    assert_eq!(jdl().resume(training.clone()).unwrap(), training);
}
