//! Merges a run's subgraphs, so that thousands fit an annotation.

use std::collections::BTreeMap;

use crate::estimate::timed;
use crate::{Queue, Run, Subgraph};

impl Run {
    /// Merges similar subgraphs until there are about `most`. Times add up and each peak is the largest,
    /// so none is understated. Those that would spill on different `queues` stay apart, and so the
    /// advice among these hardly changes.
    pub fn compact(&mut self, most: usize, queues: &[Queue]) {
        // Within one class, memory and threads differ by no more than e to this power.
        let mut width = 0.001;
        while self.usage.subgraphs.len() > most && width < 1000.0 {
            let mut classes: BTreeMap<_, Subgraph> = BTreeMap::new();
            for subgraph in timed(self) {
                let class = classes.entry(self.class(subgraph, width, queues));
                class.and_modify(|merged| merged.absorb(subgraph)).or_insert_with(|| subgraph.clone());
            }
            if classes.len() <= most || width * 2.0 >= 1000.0 {
                let stand_in = classes.is_empty().then(Subgraph::default);
                self.usage.subgraphs = classes.into_values().chain(stand_in).collect();
            }
            width *= 2.0;
        }
    }

    fn class(&self, subgraph: &Subgraph, width: f64, queues: &[Queue]) -> impl Ord + use<> {
        let band = |amount: f64| (amount.max(1.0).ln() / width).ceil() as u64;
        let rows = subgraph.memory.unwrap_or_default().as_f64() * f64::from(self.workers);
        let spills_on =
            queues.iter().filter(|queue| rows > queue.row_memory.as_f64() * f64::from(queue.workers));
        let threads = subgraph.cpu.map(|cpu| band(cpu.div_duration_f64(subgraph.elapsed)));
        (
            subgraph.temp_disk.0 > 0,
            spills_on.count(),
            subgraph.memory.map(|size| band(size.as_f64())),
            threads,
        )
    }
}

impl Subgraph {
    /// It keeps the name of the one with the most memory.
    fn absorb(&mut self, other: &Self) {
        if other.rank_by_memory() > self.rank_by_memory() {
            (self.name, self.memory) = (other.name.clone(), other.memory);
        }
        self.temp_disk = self.temp_disk.max(other.temp_disk);
        self.ephemeral_disk = self.ephemeral_disk.max(other.ephemeral_disk);
        self.cpu = self.cpu.zip(other.cpu).map(|(own, more)| own.saturating_add(more));
        self.elapsed = self.elapsed.saturating_add(other.elapsed);
    }
}
