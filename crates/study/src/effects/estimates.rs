//! This module holds the estimates as tasks store them: bare numbers, with NaN where there is none.

use bytemuck::{Pod, Zeroable};
use orchestrator_learn::effects::{Effect, FeatureEffects, Pooled};
use orchestrator_learn::stats::Interval;

/// This is one feature's estimate from all sites.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Overall {
    pub subjects: f64,
    pub t: f64,
    pub p_value: f64,
    pub d: f64,
    pub low: f64,
    pub high: f64,
    /// This is the partial correlation.
    pub r: f64,
    pub pooled_d: f64,
    pub pooled_low: f64,
    pub pooled_high: f64,
    pub i2: f64,
    /// This is the index of the site whose removal weakens the effect most.
    pub weakest_without: f64,
    pub t_without: f64,
    pub p_without: f64,
}

/// This is one feature's estimate from one site.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct AtSite {
    pub subjects: f64,
    pub d: f64,
    pub error: f64,
}

pub fn known(value: f64) -> Option<f64> {
    Some(value).filter(|value| !value.is_nan())
}

impl Overall {
    pub fn none() -> Self {
        bytemuck::cast([f64::NAN; 14])
    }

    pub fn of(effects: &FeatureEffects) -> Self {
        let Effect { subjects, t, df, d, .. } = effects.overall;
        let Interval { low, high } = effects.overall.interval();
        let without = effects.without_site.and_then(|(_, rest)| rest);
        Self {
            subjects: subjects as f64,
            t,
            p_value: effects.overall.p_value(),
            d,
            low,
            high,
            r: t / (t * t + df).sqrt(),
            weakest_without: effects.without_site.map_or(f64::NAN, |(site, _)| site as f64),
            t_without: without.map_or(f64::NAN, |rest| rest.t),
            p_without: without.map_or(f64::NAN, |rest| rest.p_value()),
            ..Self::none().with_pooled(effects.pooled())
        }
    }

    pub fn with_pooled(self, pooled: Option<Pooled>) -> Self {
        let Some(pooled) = pooled else { return self };
        let Interval { low: pooled_low, high: pooled_high } = pooled.interval();
        let i2 = pooled.i2.unwrap_or(f64::NAN);
        Self { pooled_d: pooled.mean, pooled_low, pooled_high, i2, ..self }
    }
}

impl AtSite {
    pub const NONE: Self = Self { subjects: f64::NAN, d: f64::NAN, error: f64::NAN };

    pub fn of(effect: &Option<Effect>) -> Self {
        effect.map_or(Self::NONE, |own| Self {
            subjects: own.subjects as f64,
            d: own.d,
            error: own.error,
        })
    }
}

/// Reads the entry with this index, at any alignment.
pub fn entry<T: Pod>(bytes: &[u8], index: usize) -> T {
    bytemuck::pod_read_unaligned(&bytes[index * size_of::<T>()..][..size_of::<T>()])
}
