//! What a row reports.

use crate::timing::Times;
use std::fmt::{self, Display};

/// Both sides of a row, measured in one run.
#[derive(Clone, Copy)]
pub struct Figures {
    pub ratio: f64,
    pub ours: f64,
    pub baseline: f64,
    pub unit: &'static str,
    /// The quartiles of the ratio over the rounds, where there are rounds.
    pub spread: Option<[f64; 2]>,
}

impl Figures {
    /// From two amounts of which less is better.
    pub fn costs([ours, baseline]: [f64; 2], unit: &'static str) -> Self {
        Self { ratio: baseline / ours, ours, baseline, unit, spread: None }
    }

    pub fn times(times: Times) -> Self {
        Self { spread: Some(times.quartiles), ..Self::costs(times.medians.map(|time| time * 1e6), "us") }
    }

    /// From each side's time, and what it gets done in that time.
    pub fn rates(times: Times, amounts: [f64; 2], unit: &'static str) -> Self {
        let [ours, baseline] = [0, 1].map(|side| amounts[side] / times.medians[side]);
        let spread = Some(times.quartiles.map(|ratio| ratio * amounts[0] / amounts[1]));
        Self { ratio: ours / baseline, ours, baseline, unit, spread }
    }

    pub fn bandwidths(times: Times, bytes: [usize; 2]) -> Self {
        Self::rates(times, bytes.map(|bytes| bytes as f64 / 1e9), "GB/s")
    }

    pub fn lowest(cases: impl IntoIterator<Item = Self>) -> Self {
        cases.into_iter().min_by(|a, b| a.ratio.total_cmp(&b.ratio)).expect("a row has a case")
    }

    /// [`lowest`](Self::lowest), after all the cases have gone to the standard error stream.
    pub fn worst(cases: impl IntoIterator<Item = (impl Display, Self)>) -> Self {
        Self::lowest(cases.into_iter().inspect(|(name, case)| eprintln!("#   {name}: {case}")).map(|(_, case)| case))
    }
}

impl Display for Figures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.3}\t{:.3}\t{:.3}\t{}", self.ratio, self.ours, self.baseline, self.unit)
    }
}
