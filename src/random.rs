//! Counter-based random numbers: a value depends only on a key and a position, so every device and
//! thread count gives the same ones, and a backward pass can make a dropout mask again.

const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;

/// The multipliers of the hash that turns a row's key and a column into 32 random bits.
pub(crate) const COLUMN_MULTIPLIERS: [u32; 2] = [0x7feb_352d, 0x846c_a68b];

/// Names one stream of random numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Key(u64);

impl Key {
    /// The root key of a seed.
    pub fn new(seed: u64) -> Self {
        Self(0).child(seed)
    }

    /// An independent key for each index: the `index`th output of SplitMix64 started at this key.
    #[inline(always)]
    pub fn child(self, index: u64) -> Self {
        let mut bits = self.0.wrapping_add(index.wrapping_add(1).wrapping_mul(GOLDEN_RATIO));
        bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        Self(bits ^ (bits >> 31))
    }

    /// An independent key for each text, the same on every system.
    pub fn of_text(self, text: &str) -> Self {
        let word = |bytes: &[u8]| bytes.iter().fold(0, |word, &byte| word << 8 | u64::from(byte));
        text.as_bytes().chunks(8).map(word).fold(self.child(text.len() as u64), Self::child)
    }

    /// The key's 64 bits.
    #[inline(always)]
    pub fn bits(self) -> u64 {
        self.0
    }

    /// Draws this key's numbers one after another.
    pub fn stream(self) -> Stream {
        Stream { key: self, drawn: 0 }
    }
}

/// Which elements of a matrix dropout keeps. Each is decided by its row and column alone.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct DropoutMask {
    pub(crate) key: Key,
    /// An element is dropped when its 32 random bits are below this.
    pub(crate) threshold: u32,
    /// The factor of a kept element.
    pub(crate) scale: f32,
}

impl DropoutMask {
    /// Keeps everything.
    pub const NONE: Self = Self { key: Key(0), threshold: 0, scale: 1.0 };

    /// Drops a share `rate` of the elements, and scales the rest so that the mean stays.
    pub fn new(key: Key, rate: f32) -> crate::Result<Self> {
        crate::error::ensure!((0.0..1.0).contains(&rate), "a dropout rate must be at least 0 and below 1, not {rate}");
        Ok(Self { key, threshold: (f64::from(rate) * 2f64.powi(32)) as u32, scale: 1.0 / (1.0 - rate) })
    }

    /// Whether anything is dropped.
    pub fn is_active(&self) -> bool {
        self.threshold > 0
    }

    /// The low and the high word of a row's key.
    #[inline(always)]
    pub(crate) fn row_words(&self, row: usize) -> [u32; 2] {
        let bits = self.key.child(row as u64).0;
        [bits as u32, (bits >> 32) as u32]
    }

    /// What an element is multiplied by: 0 or the scale. The kernels' vector forms must agree with this.
    pub fn factor(&self, row: usize, column: usize) -> f32 {
        let [low, high] = self.row_words(row);
        let mut bits = low.wrapping_add(column as u32);
        bits = (bits ^ (bits >> 16)).wrapping_mul(COLUMN_MULTIPLIERS[0]);
        bits = (bits ^ (bits >> 15) ^ high).wrapping_mul(COLUMN_MULTIPLIERS[1]);
        if bits < self.threshold { 0.0 } else { self.scale }
    }
}

/// A key's numbers in order, for the host: shuffling, starting weights and test inputs.
#[derive(Clone, Debug)]
pub struct Stream {
    key: Key,
    drawn: u64,
}

impl Stream {
    /// A key of its own for whatever comes next.
    pub fn key(&mut self) -> Key {
        self.drawn += 1;
        self.key.child(self.drawn - 1)
    }

    /// Uniform in `0..bound`; 0 when `bound` is 0.
    pub fn below(&mut self, bound: usize) -> usize {
        ((u128::from(self.key().0) * bound as u128) >> 64) as usize
    }

    /// Uniform in `[0, 1)`.
    pub fn uniform(&mut self) -> f32 {
        (self.key().0 >> 40) as f32 / (1 << 24) as f32
    }

    /// Standard normal, by the Box-Muller transform. `libm` gives the same bits on every system.
    pub fn normal(&mut self) -> f32 {
        let radius = (-2.0 * libm::logf(1.0 - self.uniform())).sqrt();
        radius * libm::cosf(std::f32::consts::TAU * self.uniform())
    }

    /// Puts `items` in a uniformly random order.
    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        for last in (1..items.len()).rev() {
            items.swap(last, self.below(last + 1));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn children_are_the_published_splitmix64_sequence() {
        let outputs = [0, 1, 2].map(|index| Key(1_234_567).child(index).bits());
        assert_eq!(outputs, [6_457_827_717_110_365_317, 3_203_168_211_198_807_973, 9_817_491_932_198_370_423]);
    }

    #[test]
    fn dropout_has_its_rate_and_neighbours_are_independent() {
        let mask = DropoutMask::new(Key::new(1), 0.25).unwrap();
        let dropped = |row, column| mask.factor(row, column) == 0.0;
        let share = |test: &dyn Fn(usize, usize) -> bool| {
            (0..500 * 500).filter(|cell| test(cell / 500, cell % 500)).count() as f64 / 250_000.0
        };
        assert!((share(&dropped) - 0.25).abs() < 0.004);
        for (down, right) in [(0, 1), (0, 2), (0, 16), (1, 0), (1, 1)] {
            let both = share(&|row, column| dropped(row, column) && dropped(row + down, column + right));
            assert!((both - 0.0625).abs() < 0.002, "{down} down, {right} right: {both}");
        }
    }

    #[test]
    fn normal_has_mean_zero_and_variance_one() {
        let mut stream = Key::new(2).stream();
        let draws: Vec<f64> = (0..100_000).map(|_| f64::from(stream.normal())).collect();
        assert!((draws.iter().sum::<f64>() / 1e5).abs() < 0.01);
        assert!((draws.iter().map(|draw| draw * draw).sum::<f64>() / 1e5 - 1.0).abs() < 0.02);
    }
}
