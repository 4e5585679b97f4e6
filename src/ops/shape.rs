//! The sizes and switches that name one case of an op, written `key=value,key=value`.

use std::fmt;
use std::str::FromStr;

use crate::error::ensure;
use crate::random::Stream;
use crate::{Error, Result, Sequences};

/// One size or switch of an op.
#[derive(Clone, Copy, Debug)]
pub struct Dimension {
    /// Its key.
    pub name: &'static str,
    /// Its value in a shape that leaves it out: what real work uses.
    pub default: &'static str,
    choices: &'static str,
}

impl Dimension {
    /// `choices` are what checks try, apart by spaces and the simplest first, which failures shrink to.
    pub const fn new(name: &'static str, default: &'static str, choices: &'static str) -> Self {
        Self { name, default, choices }
    }

    /// The values that checks try, the simplest first.
    pub fn choices(&self) -> Vec<&'static str> {
        self.choices.split(' ').collect()
    }
}

/// A value for each dimension of an op.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shape(Vec<(&'static str, String)>);

impl Shape {
    /// The shape of each dimension's `value`.
    pub fn from_fn(dimensions: &[Dimension], mut value: impl FnMut(&Dimension) -> &'static str) -> Self {
        Self(dimensions.iter().map(|dimension| (dimension.name, value(dimension).to_owned())).collect())
    }

    /// Reads `key=value,…`. A dimension that is left out has its default.
    pub fn parse(dimensions: &[Dimension], text: &str) -> Result<Self> {
        Self::from_fn(dimensions, |dimension| dimension.default).with(text)
    }

    /// A random choice for each dimension.
    pub fn random(dimensions: &[Dimension], random: &mut Stream) -> Self {
        Self::from_fn(dimensions, |dimension| dimension.choices()[random.below(dimension.choices().len())])
    }

    /// This shape with the values in `key=value,…` changed.
    pub fn with(mut self, changes: &str) -> Result<Self> {
        for change in changes.split(',').filter(|change| !change.trim().is_empty()) {
            let found = change.split_once('=').and_then(|(key, value)| {
                Some((self.0.iter().position(|(name, _)| *name == key.trim())?, value.trim()))
            });
            let (index, value) =
                found.ok_or_else(|| Error::Invalid(format!("'{change}' does not fit a shape such as {self}")))?;
            self.0[index].1 = value.to_owned();
        }
        Ok(self)
    }

    /// Each key with its value.
    pub fn entries(&self) -> impl Iterator<Item = (&'static str, &str)> {
        self.0.iter().map(|(name, value)| (*name, value.as_str()))
    }

    /// A value as a number, a `bool`, a `String` or whatever else parses.
    pub fn get<T: FromStr<Err: fmt::Display>>(&self, name: &str) -> Result<T> {
        let found = self.entries().find(|(key, _)| *key == name);
        let (_, value) = found.ok_or_else(|| Error::Invalid(format!("the shape {self} has no '{name}'")))?;
        value.parse().map_err(|cause| Error::Invalid(format!("cannot use {name}={value}: {cause}")))
    }

    /// A value that counts something, and so is at least 1.
    pub fn size(&self, name: &str) -> Result<usize> {
        const LARGEST: usize = 1 << 24;
        let size = self.get(name)?;
        ensure!((1..=LARGEST).contains(&size), "{name} must be from 1 to {LARGEST}, not {size}");
        Ok(size)
    }

    /// A value from 0 to 1.
    pub fn share(&self, name: &str) -> Result<f32> {
        let share = self.get(name)?;
        ensure!((0.0..=1.0).contains(&share), "{name} must be from 0 to 1, not {share}");
        Ok(share)
    }

    /// `batch` sequences of `length`. With `ragged=true` their lengths fall evenly from `length` to 1,
    /// and with `ragged=empty` to 0; both come in a random order.
    pub fn sequences(&self, random: &mut Stream) -> Result<Sequences> {
        let (batch, length) = (self.size("batch")?, self.size("length")?);
        let shortest = match self.get::<String>("ragged")?.as_str() {
            "false" => length,
            "true" => 1,
            "empty" => 0,
            other => return Err(Error::Invalid(format!("ragged must be false, true or empty, not '{other}'"))),
        };
        let mut lengths: Vec<_> =
            (0..batch).map(|index| length - (length - shortest) * index / (batch - 1).max(1)).collect();
        random.shuffle(&mut lengths);
        Sequences::from_lengths(lengths)
    }
}

/// The switch that [`Shape::sequences`] reads.
pub const RAGGED: Dimension = Dimension::new("ragged", "false", "false true empty");

impl fmt::Display for Shape {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&self.entries().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(","))
    }
}
