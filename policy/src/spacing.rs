//! Places pods that anti-affinity keeps in different domains, or that must be spread evenly.

use crate::packing::Roomy;
use crate::{GangRule, NodeId, Placement, PodSet, Relation, Snapshot, TermPart};

/// How many of a job's pods each domain of one rule has.
struct Tally<'a> {
    rule: GangRule<'a>,
    /// What the pods that are being placed are to the rule.
    part: TermPart,
    owners: Vec<u32>,
    selected: Vec<u32>,
    /// For a spread, what the emptiest domain had when that was last looked at.
    least: u32,
}

impl<'a> Tally<'a> {
    fn new(snapshot: &Snapshot, rule: GangRule<'a>, set: PodSet, others: &[Placement]) -> Self {
        let none = vec![0; rule.level.domains().len()];
        let part = rule.part_of(snapshot.shape(set.shape));
        let mut tally = Self { rule, part, owners: none.clone(), selected: none, least: 0 };
        for pods in others {
            tally.add(rule.part_of(snapshot.shape(pods.shape)), pods.node, pods.count);
        }
        tally
    }

    fn add(&mut self, part: TermPart, node: NodeId, pods: u32) {
        let domain = self.rule.level.domain_of(node).0 as usize;
        self.owners[domain] += pods * u32::from(part.is_owner);
        self.selected[domain] += pods * u32::from(part.is_selected);
    }

    fn find_the_emptiest(&mut self) {
        if let Relation::Spread { among, .. } = self.rule.relation {
            self.least = among.iter().map(|domain| self.selected[domain.0 as usize]).min().unwrap_or(0);
        }
    }

    /// How many more pods the rule lets go on `node`.
    fn allows(&self, node: NodeId) -> u32 {
        let domain = self.rule.level.named_domain_of(node).map(|domain| domain.0 as usize);
        let TermPart { is_owner, is_selected } = self.part;
        match (self.rule.relation, domain) {
            (Relation::Spread { .. }, None) => 0,
            (Relation::Spread { max_skew, .. }, Some(domain)) => {
                self.least.saturating_add(*max_skew).saturating_sub(self.selected[domain])
            }
            (Relation::Apart, Some(domain)) if is_owner && self.selected[domain] > 0 => 0,
            (Relation::Apart, Some(domain)) if is_selected && self.owners[domain] > 0 => 0,
            (Relation::Apart, Some(_)) if is_owner && is_selected => 1,
            _ => u32::MAX,
        }
    }
}

/// Puts the pods of `set` on `nodes`, which come best first, under `rules`. `others` are the job's other pods.
/// It goes round the domains, and gives each what the rules allow, as kube-scheduler would pod by pod.
pub(crate) fn place(
    snapshot: &Snapshot,
    set: PodSet,
    nodes: &[Roomy],
    rules: &[GangRule],
    others: &[Placement],
    work: &mut u64,
) -> Option<Vec<Placement>> {
    let mut tallies: Vec<_> = rules.iter().map(|&rule| Tally::new(snapshot, rule, set, others)).collect();
    let mut groups = alike_to_all_rules(nodes, rules);
    let (mut taken, mut left) = (vec![0; nodes.len()], set.count);
    while left > 0 {
        let left_before = left;
        tallies.iter_mut().for_each(Tally::find_the_emptiest);
        for group in &mut groups {
            while let Some(&place) = group.last() {
                let Roomy { node, pods: room } = nodes[place];
                let pods = tallies
                    .iter()
                    .map(|tally| tally.allows(node))
                    .fold(left.min(room - taken[place]), u32::min);
                if pods == 0 {
                    break;
                }
                tallies.iter_mut().for_each(|tally| tally.add(tally.part, node, pods));
                taken[place] += pods;
                left -= pods;
                if taken[place] == room {
                    group.pop();
                }
            }
        }
        *work += groups.len() as u64;
        if left == left_before {
            return None;
        }
    }
    let used = nodes.iter().zip(taken).filter(|&(_, pods)| pods > 0);
    Some(used.map(|(roomy, pods)| Placement::new(roomy.node, set.shape, pods)).collect())
}

/// The places of `nodes`, in groups that no rule tells apart. Each group has its best node last, and the group
/// with the best node is the first.
fn alike_to_all_rules(nodes: &[Roomy], rules: &[GangRule]) -> Vec<Vec<usize>> {
    let domains = |place: usize| rules.iter().map(move |rule| rule.level.domain_of(nodes[place].node));
    let mut places: Vec<_> = (0..nodes.len()).rev().collect();
    places.sort_by(|&a, &b| domains(a).cmp(domains(b)));
    let mut groups: Vec<_> = places.chunk_by(|&a, &b| domains(a).eq(domains(b))).map(Vec::from).collect();
    groups.sort_by_key(|group| group.last().copied());
    groups
}
