//! Skip-gram with negative sampling, on many threads that never touch the same vector.
//!
//! Each step deals the words into parts afresh, and sorts its pairs of neighbours by the parts of their two words.
//! Round `r` trains, for every `p` at once, the input vectors of part `p` against the output vectors of part `p + r`,
//! with negatives from that part too. So the result is that of one fixed order of updates, whatever the threads.

use std::ops::Range;

use rayon::prelude::*;

use super::Word2VecOptions;
use super::corpus::{BREAK, Corpus};
use super::update::{Noise, Pair, Rows, train_pairs};
use crate::device::Backend;
use crate::device::cpu::vector::{LANES, pieces};
use crate::error::ensure;
use crate::nn::{Parameters, Start, Weights};
use crate::random::Key;
use crate::{Device, Error, Parameter, Result, Tensor};

/// A part needs enough words to draw negatives from. There are at most as many busy threads as parts.
const FEWEST_WORDS_IN_A_PART: usize = 256;
const MOST_PARTS: usize = 64;
/// The tokens of a step for each part, and those whose pairs one thread finds.
const PIECE: usize = 4096;
/// The rate falls in a line to this share of its start.
const LAST_RATE_SHARE: f32 = 0.004;

pub(in crate::train) struct SkipGram<'a> {
    device: &'a Device,
    corpus: &'a Corpus,
    options: &'a Word2VecOptions,
    key: Key,
    epochs: usize,
    /// Each run of this many ids is a group, which gives one word to each part.
    parts: usize,
    /// The chance that subsampling keeps each word.
    keep: Vec<f32>,
    noise: Noise,
    /// The input and the output vectors, padded with zeros to whole vectors of lanes and to whole groups.
    tables: [Parameter; 2],
    parameters: Parameters,
}

/// The pairs of one piece of the corpus, sorted by their two parts.
struct Buckets {
    pairs: Vec<Pair>,
    starts: Vec<u32>,
}

impl<'a> SkipGram<'a> {
    /// `device` is a CPU.
    pub fn new(device: &'a Device, corpus: &'a Corpus, options: &'a Word2VecOptions, key: Key) -> Result<Self> {
        let (words, length) = (corpus.counts.len(), corpus.length());
        let parts = (words / FEWEST_WORDS_IN_A_PART).clamp(1, MOST_PARTS);
        let keep = |&count: &usize| {
            let rarity = options.subsample * length as f32 / count as f32;
            if options.subsample > 0.0 { rarity.sqrt() + rarity } else { 1.0 }
        };
        let mass = |group: &[usize]| group.iter().map(|&count| libm::pow(count as f64, 0.75)).sum();

        let shape = [words.next_multiple_of(parts), options.size.next_multiple_of(LANES)];
        let mut weights = Weights::random(device, key.child(0));
        let mut table = |name: &str, start| weights.parameter(&[name.to_owned()], "weight", &shape, start);
        let tables =
            [table("input", Start::Uniform(1.0 / options.size as f32))?, table("output", Start::Constant(0.0))?];
        tables[0].lock().f32s_mut().chunks_mut(shape[1]).for_each(|row| row[options.size..].fill(0.0));
        Ok(Self {
            device,
            corpus,
            options,
            key: key.child(1),
            epochs: options.epochs_for(length),
            parts,
            keep: corpus.counts.iter().map(keep).collect(),
            noise: Noise::new(corpus.counts.chunks(parts).map(mass).collect()),
            tables,
            parameters: weights.take(),
        })
    }

    pub fn parameters(&self) -> &Parameters {
        &self.parameters
    }

    pub fn epochs(&self) -> usize {
        self.epochs
    }

    fn steps_per_epoch(&self) -> usize {
        self.corpus.tokens.len().div_ceil(self.parts * PIECE)
    }

    pub fn total_steps(&self) -> usize {
        self.epochs.saturating_mul(self.steps_per_epoch())
    }

    /// Makes step `index`. Returns the words that it went through, and the mean loss of a pair.
    pub fn step(&self, index: usize) -> Result<(usize, f32)> {
        let Backend::Cpu(cpu) = self.device.backend() else {
            return Err(Error::Invalid("word2vec trains on the CPU".into()));
        };
        let (parts, key) = (self.parts, self.key.child(index as u64));
        let bound = |step: usize| self.corpus.tokens.len() * step / self.steps_per_epoch();
        let place = index % self.steps_per_epoch();
        let tokens = &self.corpus.tokens[bound(place)..bound(place + 1)];
        let mut random = key.child(0).stream();
        let turns = Vec::from_iter((0..self.keep.len().div_ceil(parts)).map(|_| random.below(parts)));

        let [mut inputs, mut outputs] = self.tables.each_ref().map(Parameter::lock);
        let (mut inputs, mut outputs) =
            (self.deal(inputs.make_writable()?, &turns), self.deal(outputs.make_writable()?, &turns));
        let (mut loss, mut pairs) = (0.0, 0);
        self.device.install(|| {
            let pieces = Vec::from_iter(pieces(tokens.len(), PIECE));
            let find = |piece: Range<usize>| self.buckets(tokens, piece, &turns, key.child(1));
            let found: Vec<Buckets> = pieces.into_par_iter().map(find).collect();
            pairs = found.iter().map(|buckets| buckets.pairs.len()).sum();
            for round in 0..parts {
                let done = (index as f32 + round as f32 / parts as f32) / self.total_steps() as f32;
                let rate = self.options.learning_rate * (1.0 - done).max(LAST_RATE_SHARE);
                let train = |(part, (inputs, outputs)): (usize, (&mut Rows, &mut Rows))| {
                    let bucket = part * parts + (part + round) % parts;
                    let pairs = Vec::from_iter(found.iter().map(|buckets| buckets.get(bucket))).concat();
                    let negatives = (&self.noise, self.options.negatives, key.child(2).child(bucket as u64));
                    train_pairs(cpu, &pairs, inputs, outputs, negatives, rate)
                };
                let tasks = inputs.par_iter_mut().zip(&mut outputs).enumerate().with_max_len(1);
                loss += tasks.map(train).collect::<Vec<f32>>().into_iter().sum::<f32>();
                outputs.rotate_left(1);
            }
        });
        ensure!(loss.is_finite(), "word2vec diverged at step {}; try a lower --learning-rate", index + 1);
        Ok((tokens.iter().filter(|&&token| token != BREAK).count(), loss / pairs.max(1) as f32))
    }

    /// Each part's rows, by their group. A group's turn says which part its first word goes to.
    fn deal<'t>(&self, table: &'t mut Tensor, turns: &[usize]) -> Vec<Rows<'t>> {
        let mut parts = Vec::from_iter((0..self.parts).map(|_| Vec::with_capacity(turns.len())));
        let lines = table.columns() / LANES;
        for (id, row) in table.f32s_mut().as_chunks_mut().0.chunks_mut(lines).enumerate() {
            parts[(id + turns[id / self.parts]) % self.parts].push(row);
        }
        parts
    }

    /// The pairs whose centre word lies in `piece`.
    fn buckets(&self, tokens: &[u32], piece: Range<usize>, turns: &[usize], key: Key) -> Buckets {
        let (parts, window) = (self.parts, self.options.window);
        // Each place has its own random numbers, so that two pieces agree on the words at their border.
        let kept = |place: usize| {
            let (id, mut random) = (tokens[place], key.child(place as u64).stream());
            let word = (id != BREAK).then(|| {
                let group = id as usize / parts;
                (group as u32, (id as usize + turns[group]) % parts, 1 + random.below(window))
            });
            (id == BREAK || random.uniform() < self.keep[id as usize]).then_some(word)
        };
        let mut words = Vec::from_iter((0..piece.start).rev().filter_map(kept).take(window));
        words.reverse();
        let first = words.len();
        words.extend(piece.clone().filter_map(kept));
        let centres = first..words.len();
        words.extend((piece.end..tokens.len()).filter_map(kept).take(window));

        let mut unsorted = Vec::with_capacity(centres.len() * (window + 1));
        let mut starts = vec![0_u32; parts * parts + 1];
        for centre in centres {
            let Some((input, input_part, reach)) = words[centre] else { continue };
            let before = words[..centre].iter().rev().take(reach).map_while(|word| *word);
            for (output, output_part, _) in before.chain(words[centre + 1..].iter().take(reach).map_while(|word| *word))
            {
                let bucket = input_part * parts + output_part;
                unsorted.push((bucket, Pair { input, output }));
                starts[bucket] += 1;
            }
        }
        // A counting sort: each bucket's end moves back to its start as it fills.
        (1..starts.len()).for_each(|bucket| starts[bucket] += starts[bucket - 1]);
        let mut pairs = vec![Pair::default(); unsorted.len()];
        for (bucket, pair) in unsorted.into_iter().rev() {
            starts[bucket] -= 1;
            pairs[starts[bucket] as usize] = pair;
        }
        Buckets { pairs, starts }
    }

    /// Each word's vector, by its id.
    pub fn vectors(&self) -> Vec<Vec<f32>> {
        let table = self.tables[0].tensor();
        let rows = table.f32s().chunks(table.columns()).take(self.keep.len());
        rows.map(|row| row[..self.options.size].to_vec()).collect()
    }
}

impl Buckets {
    fn get(&self, bucket: usize) -> &[Pair] {
        &self.pairs[self.starts[bucket] as usize..self.starts[bucket + 1] as usize]
    }
}
