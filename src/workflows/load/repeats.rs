//! Tells in fixed memory which keys may occur more than once in a load, so that only those need to be remembered.

/// Each of the two filters takes 8 MiB at most. At 3 million records, about one key in a hundred is then mistaken for
/// a repeat.
const MOST_BITS: usize = 1 << 26;
const BITS_FOR_A_KEY: usize = 24;

/// Two Bloom filters: the keys that have been seen, and those that have been seen again.
pub(super) struct RepeatFilter {
    seen: Vec<u64>,
    seen_again: Vec<u64>,
}

impl RepeatFilter {
    pub fn for_keys(count: usize) -> Self {
        let words = (count * BITS_FOR_A_KEY).min(MOST_BITS).div_ceil(64);
        Self { seen: vec![0; words], seen_again: vec![0; words] }
    }

    pub fn add(&mut self, key: &str) {
        let bits = self.bits(key);
        let is_seen = bits.iter().all(|(word, bit)| self.seen[*word] & bit != 0);
        let filter = if is_seen { &mut self.seen_again } else { &mut self.seen };
        bits.into_iter().for_each(|(word, bit)| filter[word] |= bit);
    }

    pub fn may_repeat(&self, key: &str) -> bool {
        self.bits(key).iter().all(|(word, bit)| self.seen_again[*word] & bit != 0)
    }

    fn bits(&self, key: &str) -> [(usize, u64); 2] {
        let hash = crate::records::quick_hash(key);
        [hash as u32, (hash >> 32) as u32].map(|half| (half as usize / 64 % self.seen.len(), 1 << (half % 64)))
    }
}
