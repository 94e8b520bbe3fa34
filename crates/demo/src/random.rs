//! Draws random numbers that depend on what they are for, and not on the order of the work.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::StandardNormal;

#[derive(Clone, Copy)]
pub struct Seed([u8; 32]);

impl Seed {
    pub fn new(seed: u64) -> Self {
        Self(blake3::hash(&seed.to_le_bytes()).into())
    }

    /// Returns an unrelated seed for each name.
    pub fn named(self, name: &str) -> Self {
        Self(blake3::keyed_hash(&self.0, name.as_bytes()).into())
    }

    pub fn stream(self) -> Stream {
        Stream(ChaCha8Rng::from_seed(self.0))
    }
}

pub struct Stream(ChaCha8Rng);

impl Stream {
    pub fn normal(&mut self) -> f32 {
        self.0.sample(StandardNormal)
    }

    pub fn normals(&mut self, count: usize) -> Vec<f32> {
        (0..count).map(|_| self.normal()).collect()
    }

    pub fn chance(&mut self, probability: f64) -> bool {
        self.0.random_bool(probability)
    }

    /// Returns evenly spaced quantiles of the standard normal, in random order. Unlike free draws,
    /// they give a small group the intended mean and spread under every seed.
    pub fn quantiles(&mut self, count: usize) -> Vec<f32> {
        // Tukey's lambda distribution with λ = 0.14 is close to the normal.
        let quantile = |p: f32| 4.91 * (p.powf(0.14) - (1.0 - p).powf(0.14));
        let mut values: Vec<f32> =
            (0..count).map(|rank| quantile((rank as f32 + 0.5) / count as f32)).collect();
        rand::seq::SliceRandom::shuffle(&mut values[..], &mut self.0);
        values
    }
}

/// These are signals of unit variance that drift, as haemodynamic ones do: each is a first-order
/// autoregression.
pub struct Drifting {
    stream: Stream,
    values: Vec<f32>,
}

impl Drifting {
    const MEMORY: f32 = 0.5;

    pub fn new(seed: Seed, count: usize) -> Self {
        let mut stream = seed.stream();
        Self { values: stream.normals(count), stream }
    }

    /// Returns the signals' values one volume later.
    pub fn advance(&mut self) -> &[f32] {
        let innovation = (1.0 - Self::MEMORY * Self::MEMORY).sqrt();
        for value in &mut self.values {
            *value = Self::MEMORY * *value + innovation * self.stream.normal();
        }
        &self.values
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantiles_have_the_moments_of_the_normal_in_an_order_of_the_seeds() {
        let [first, second] = [1, 2].map(|seed| Seed::new(seed).stream().quantiles(40));
        assert_ne!(first, second);
        assert!(first.iter().sum::<f32>().abs() < 1e-4);
        assert!((first.iter().map(|z| z * z).sum::<f32>() / 40.0 - 1.0).abs() < 0.05);
    }
}
