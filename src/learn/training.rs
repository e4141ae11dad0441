//! Algorithm 1 of the paper, a pass over the samples at a time.

use std::ops::ControlFlow;

use super::jdl::{Jdl, Order};
use super::online::Online;
use super::{atoms, pass, rounds, sharing, update};
use crate::dictionary::Dictionary;
use crate::discrimination::{self, Pull, Round};
use crate::error::{Error, Result};
use crate::kernel::threads;
use crate::model::Model;
use crate::progress::{Progress, Stage, unobserved};
use crate::random::{self, Random};
use crate::real::Real;
use crate::report::{self, Report, RoundReport, Stop};
use crate::require;
use crate::source::{SampleSource, Wanted};
use crate::statistics::{Census, ClassStatistics, Statistics};

/// What the next pass is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(rename_all = "snake_case")
)]
enum Phase {
    /// Counting the samples, and drawing some to start from.
    Survey,
    /// Lines 1 to 4.
    Independent,
    /// The class means that the first pulls need.
    Means,
    /// Lines 7 to 11. `step` counts this round's passes.
    Joint {
        step: usize,
    },
    Done,
}

/// A run of [`Jdl`] that the caller drives, to keep checkpoints or to spread it over machines.
///
/// Each step has two halves. [`measure`](Self::measure) turns samples into [`Statistics`], on as
/// many shards as there are; [`advance`](Self::advance) turns their sum into the next state. The
/// state holds no codes, so its size doesn't grow with the samples, and a failed step leaves it as
/// it was. With the `safetensors` feature it can be saved between any two steps.
///
/// ```
/// use jdl::{Jdl, Samples, nalgebra::DMatrix};
///
/// let x = DMatrix::from_fn(6, 40, |i, j| ((i * j) as f64).sin());
/// let labels: Vec<usize> = (0..40).map(|j| j % 2).collect();
/// let samples = Samples::labelled(&x, &labels)?;
///
/// let mut training = Jdl::new(8).start(6, 2)?;
/// while !training.is_done() {
///     let statistics = training.measure(&samples)?; // merge other shards' here
///     training.advance(statistics)?;
/// }
/// assert_eq!(training.model()?, Jdl::new(8).fit(&samples)?);
/// # Ok::<(), jdl::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize), serde(bound = ""))]
pub struct Training<T: Real> {
    pub(crate) settings: Jdl<T>,
    dimension: usize,
    classes: usize,
    phase: Phase,
    passes: u64,
    census: Vec<Census>,
    dictionaries: Vec<Dictionary<T>>,
    shared_atoms: usize,
    /// Times η. Empty while there is no pull.
    pulls: Vec<Pull>,
    /// Each class's last statistics, kept only when classes are coded one by one.
    latest: Vec<ClassStatistics<T>>,
    report: Report,
}

deserialize_checked!(Training<T> where [T: Real] {
    settings: Jdl<T>, dimension: usize, classes: usize, phase: Phase, passes: u64,
    census: Vec<Census>, dictionaries: Vec<Dictionary<T>>, shared_atoms: usize, pulls: Vec<Pull>,
    latest: Vec<ClassStatistics<T>>, report: Report,
});

impl<T: Real> Jdl<T> {
    /// Learns the dictionaries, from [`Samples`](crate::Samples) or any other source.
    ///
    /// # Errors
    /// If a setting is out of range; a class is empty; there is only one class, unless the method is
    /// independent or unsupervised; λ makes every code zero; the source fails or changes between
    /// passes; a part fails; or the exact Fisher term runs away.
    pub fn fit(&self, samples: &dyn SampleSource<T>) -> Result<Model<T>> {
        self.fit_with(samples, unobserved)
    }

    /// Like [`Jdl::fit`], telling an [`Observer`](crate::Observer) of each round.
    ///
    /// # Errors
    /// As [`Jdl::fit`], and [`Error::Stopped`] if the observer breaks before the first joint round.
    pub fn fit_with(
        &self,
        samples: &dyn SampleSource<T>,
        mut observer: impl FnMut(&Progress) -> ControlFlow<()>,
    ) -> Result<Model<T>> {
        let mut training = self.start(samples.dimension(), samples.classes())?;
        while !training.is_done() {
            if let Some(progress) = training.step(samples)?
                && !rounds::carry_on(progress, &mut observer)?
            {
                break;
            }
        }
        training.model()
    }

    /// Begins a run on samples of this dimension, from this many classes.
    ///
    /// # Errors
    /// If a setting is out of range, or does not fit those counts.
    pub fn start(&self, dimension: usize, classes: usize) -> Result<Training<T>> {
        self.check_for(dimension, classes)?;
        Ok(Training {
            settings: self.clone(),
            dimension,
            classes,
            phase: Phase::Survey,
            passes: 0,
            census: Vec::new(),
            dictionaries: Vec::new(),
            shared_atoms: 0,
            pulls: Vec::new(),
            latest: Vec::new(),
            report: Report::default(),
        })
    }

    /// Takes up a checkpoint, handing it any parts of the caller's own from these settings.
    ///
    /// # Errors
    /// If the checkpoint was made with other settings.
    pub fn resume(&self, checkpoint: Training<T>) -> Result<Training<T>> {
        require::data(checkpoint.settings == *self, "the checkpoint was made with other settings")?;
        Ok(Training { settings: self.clone(), ..checkpoint })
    }
}

/// Algorithm 1.
impl<T: Real> Training<T> {
    fn follow(&mut self, classes: Vec<ClassStatistics<T>>) -> Result<()> {
        match self.phase {
            Phase::Survey => self.start_dictionaries(&classes),
            Phase::Independent => self.independent_round(&classes),
            Phase::Means => self.renew_pulls(classes, 0),
            Phase::Joint { step } => self.joint_step(classes, step),
            Phase::Done => Err(Error::Data(OVER.into())),
        }
    }

    fn start_dictionaries(&mut self, classes: &[ClassStatistics<T>]) -> Result<()> {
        let settings = &self.settings;
        for (class, statistics) in classes.iter().enumerate() {
            require::data(
                statistics.census.count > 0,
                format_args!("class {class} has no samples"),
            )?;
        }
        atoms::require_useful_lambda(
            settings.lasso.lambda,
            classes.iter().map(|class| class.peak_energy).fold(0.0, f64::max),
        )?;
        self.census = classes.iter().map(|class| class.census).collect();
        if let Some(start) = &settings.warm_start {
            (self.dictionaries, self.shared_atoms) = start.clone();
            self.phase = self.first_joint_phase();
            return Ok(());
        }
        self.dictionaries = threads::try_map(classes.iter().enumerate(), |(class, statistics)| {
            let online = Online::new(settings.atoms_of(class))
                .lasso(settings.lasso.clone())
                .epochs(settings.online_epochs);
            online.quick_start(
                statistics.kept.samples().into(),
                &mut Random::new(settings.seed, class as u64),
            )
        })?;
        self.phase = Phase::Independent;
        self.share_atoms_once_settled()
    }

    /// Lines 2 and 3: the pass coded each class alone; now update its dictionary.
    fn independent_round(&mut self, classes: &[ClassStatistics<T>]) -> Result<()> {
        let round = self.update_dictionaries(classes)?;
        self.report.initial_rounds.push(round);
        self.share_atoms_once_settled()
    }

    /// Lines 4 to 6.
    fn share_atoms_once_settled(&mut self) -> Result<()> {
        let Jdl { initial_rounds, tolerance, sharing, xi, lasso, .. } = &self.settings;
        if report::verdict(&self.report.initial_rounds, *initial_rounds, *tolerance).is_some() {
            self.shared_atoms =
                sharing::share(&mut self.dictionaries, *sharing, *xi, lasso.non_negative)?;
            self.phase = self.first_joint_phase();
        }
        Ok(())
    }

    /// Line 8 was the pass, which coded under the pulls. A round's last pass leads to lines 9 to 11.
    fn joint_step(&mut self, mut classes: Vec<ClassStatistics<T>>, step: usize) -> Result<()> {
        if let Wanted::OneClass(class) = self.wanted() {
            self.latest[class] = classes.swap_remove(class);
            classes = std::mem::take(&mut self.latest);
        }
        if step + 1 < self.steps_per_round() {
            return self.renew_pulls(classes, step + 1);
        }
        let round = self.update_dictionaries(&classes)?;
        self.report.rounds.push(round);
        match report::verdict(&self.report.rounds, self.settings.rounds, self.settings.tolerance) {
            Some(stop) => (self.report.stop, self.phase) = (stop, Phase::Done),
            None => self.renew_pulls(classes, 0)?,
        }
        Ok(())
    }

    fn renew_pulls(&mut self, classes: Vec<ClassStatistics<T>>, next_step: usize) -> Result<()> {
        if self.is_coupled() {
            let pulls = discrimination::pulls(self.settings.term.get()?, &self.round(&classes))?;
            self.pulls = pulls.iter().map(|pull| pull.times(self.settings.eta)).collect();
        }
        if self.goes_class_by_class() {
            self.latest = classes;
        }
        self.phase = Phase::Joint { step: next_step };
        Ok(())
    }

    /// Lines 9 and 10, or line 3 while nothing is shared.
    fn update_dictionaries(&mut self, classes: &[ClassStatistics<T>]) -> Result<RoundReport> {
        let updater = self.settings.updater.get()?;
        let specific =
            update::specific(updater, &mut self.dictionaries, self.shared_atoms, classes)?;
        let shared = update::shared(updater, &mut self.dictionaries, self.shared_atoms, classes)?;
        let redrawn = update::redraw_unused(&mut self.dictionaries, self.shared_atoms, classes);
        let term = (self.is_coupled() && self.phase != Phase::Independent)
            .then(|| self.settings.term.get())
            .transpose()?;
        let terms = update::assess(&self.round(classes), self.settings.lasso.ridge, term)?;
        Ok(RoundReport { redrawn, updating: specific.and(shared), ..terms })
    }
}

const OVER: &str = "training is over, and has no next step";

impl<T: Real> Training<T> {
    /// Makes the next pass over one shard of the samples.
    ///
    /// # Errors
    /// If training is over, the source has another shape or fails, or the coder fails.
    pub fn measure(&self, samples: &dyn SampleSource<T>) -> Result<Statistics<T>> {
        require::data(!self.is_done(), OVER)?;
        require::equal("the dimension of the samples", samples.dimension(), self.dimension)?;
        require::equal("the number of classes", samples.classes(), self.classes)?;
        let classes = match self.phase {
            Phase::Survey => {
                pass::survey(&self.settings, samples, self.wanted(), self.dictionary_count())?
            }
            _ => pass::code(
                &self.settings.lasso,
                &self.dictionaries,
                &self.pulls,
                samples,
                self.wanted(),
            )?,
        };
        Ok(Statistics { stamp: self.stamp(), classes })
    }

    /// Takes the merged statistics of all shards, and moves on. Returns the progress, if a round ended.
    ///
    /// # Errors
    /// If the statistics were made for another state, or cover other samples than the first pass
    /// did; otherwise as [`Jdl::fit`].
    pub fn advance(&mut self, statistics: Statistics<T>) -> Result<Option<Progress>> {
        self.require_matching(&statistics)?;
        let mut next = self.clone();
        next.follow(statistics.classes)?;
        next.passes = next.passes.wrapping_add(1);
        let (settings, initial, joint) =
            (&self.settings, &next.report.initial_rounds, &next.report.rounds);
        let progress = match (self.phase, initial.last(), joint.last()) {
            (Phase::Survey, ..) => {
                Some(Progress::new(Stage::Initialising, 0, settings.initial_rounds))
            }
            (Phase::Independent, Some(round), _) => Some(Progress::round(
                Stage::Initialising,
                initial.len(),
                settings.initial_rounds,
                round.objective(),
            )),
            (.., Some(round)) if joint.len() > self.report.rounds.len() => Some(Progress::round(
                Stage::Learning,
                joint.len(),
                settings.rounds,
                round.objective(),
            )),
            _ => None,
        };
        *self = next;
        Ok(progress)
    }

    /// [`measure`](Self::measure) and [`advance`](Self::advance), when all samples are in one source.
    ///
    /// # Errors
    /// As those two.
    pub fn step(&mut self, samples: &dyn SampleSource<T>) -> Result<Option<Progress>> {
        self.advance(self.measure(samples)?)
    }

    /// Whether the run has converged or used up its rounds.
    #[must_use]
    pub fn is_done(&self) -> bool {
        self.phase == Phase::Done
    }

    /// The model so far.
    ///
    /// # Errors
    /// [`Error::Stopped`] before the shared atoms have been chosen.
    pub fn model(&self) -> Result<Model<T>> {
        if matches!(self.phase, Phase::Survey | Phase::Independent) {
            return Err(Error::Stopped);
        }
        let mut model =
            Model::new(self.dictionaries.clone(), self.shared_atoms, self.settings.lasso.clone())?;
        model.report = Report {
            stop: if self.is_done() { self.report.stop } else { Stop::Requested },
            ..self.report.clone()
        };
        Ok(model)
    }

    fn dictionary_count(&self) -> usize {
        if self.settings.unsupervised { 1 } else { self.classes }
    }

    fn is_coupled(&self) -> bool {
        self.settings.eta > 0.0
    }

    fn goes_class_by_class(&self) -> bool {
        self.is_coupled() && self.settings.order == Order::ClassByClass
    }

    fn first_joint_phase(&self) -> Phase {
        if self.is_coupled() { Phase::Means } else { Phase::Joint { step: 0 } }
    }

    fn steps_per_round(&self) -> usize {
        let pulls = if self.is_coupled() { self.settings.pulls_per_round } else { 1 };
        pulls.saturating_mul(if self.goes_class_by_class() { self.classes } else { 1 })
    }

    fn wanted(&self) -> Wanted {
        match self.phase {
            _ if self.settings.unsupervised => Wanted::Pooled,
            Phase::Joint { step } if self.goes_class_by_class() => {
                Wanted::OneClass(step % self.classes)
            }
            _ => Wanted::EachClass,
        }
    }

    fn round<'a>(&'a self, classes: &'a [ClassStatistics<T>]) -> Round<'a, T> {
        let Jdl { lasso, eta, .. } = &self.settings;
        Round {
            classes,
            dictionaries: &self.dictionaries,
            shared_atoms: self.shared_atoms,
            lambda: lasso.lambda,
            eta: *eta,
        }
    }

    /// A hash of all that the next pass depends on.
    fn stamp(&self) -> u64 {
        let Jdl { lasso, seed, .. } = &self.settings;
        let coding = [lasso.lambda, lasso.ridge, f64::from(u8::from(lasso.non_negative))];
        let stamp = random::fingerprint(random::mix(self.passes, *seed), &coding);
        let stamp =
            self.pulls.iter().fold(stamp, |stamp, pull| random::fingerprint(stamp, pull.linear()));
        self.dictionaries
            .iter()
            .fold(stamp, |stamp, dictionary| random::fingerprint(stamp, dictionary.values()))
    }

    fn require_matching(&self, statistics: &Statistics<T>) -> Result<()> {
        let stale = "these statistics were made for another round or run";
        require::data(
            statistics.stamp == self.stamp() && statistics.classes.len() == self.dictionary_count(),
            stale,
        )?;
        for (class, found) in statistics
            .classes
            .iter()
            .enumerate()
            .filter(|(class, _)| self.wanted().includes(*class))
        {
            require::data(
                found.shape()
                    == (self.dimension, self.dictionaries.get(class).map_or(0, Dictionary::atoms)),
                stale,
            )?;
            if let Some(first) = self.census.get(class) {
                let (then, now) = (first.count, found.census.count);
                let how = if then == now {
                    "their values or ids differ".into()
                } else {
                    format!("there were {then}, and now {now}")
                };
                require::data(
                    *first == found.census,
                    format_args!(
                        "the samples of class {class} are not those of the first pass: {how}"
                    ),
                )?;
            }
        }
        Ok(())
    }

    #[cfg(feature = "serde")]
    fn check(&self) -> Result<()> {
        let count = self.settings.check_for(self.dimension, self.classes)?;
        let started = if self.phase == Phase::Survey { 0 } else { count };
        require::equal("the number of dictionaries", self.dictionaries.len(), started)?;
        require::equal("the number of counted classes", self.census.len(), started)?;
        for (class, dictionary) in self.dictionaries.iter().enumerate() {
            let shape = (self.dimension, self.settings.atoms_of(class));
            require::data(
                dictionary.matrix().shape() == shape && self.shared_atoms < shape.1,
                "a dictionary has the wrong shape",
            )?;
            require::data(
                self.latest.get(class).is_none_or(|latest| latest.shape() == shape),
                "the statistics have the wrong shape",
            )?;
            self.pulls.get(class).map_or(Ok(()), |pull| pull.check(shape.1))?;
        }
        if let Phase::Joint { step } = self.phase {
            require::below("step", step, self.steps_per_round())?;
            require::equal(
                "the number of kept statistics",
                self.latest.len(),
                if self.goes_class_by_class() { count } else { 0 },
            )?;
        }
        Ok(())
    }
}
