//! Topological sorting, with cycle detection.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// Sorts the indexes of `needs` so that each follows its dependencies, and otherwise lowest first. The error lists
/// cycles, in which each index is followed by one that it depends on.
pub(super) fn topological_sort(needs: &[Vec<usize>]) -> Result<Vec<usize>, Vec<Vec<usize>>> {
    let mut waiting: Vec<_> = needs.iter().map(Vec::len).collect();
    let mut needed_by = vec![Vec::new(); needs.len()];
    for (index, needs) in needs.iter().enumerate() {
        needs.iter().for_each(|need| needed_by[*need].push(index));
    }
    let mut ready: BinaryHeap<_> =
        (0..needs.len()).filter(|index| waiting[*index] == 0).map(Reverse).collect();
    let mut order = Vec::new();
    while let Some(Reverse(index)) = ready.pop() {
        order.push(index);
        for next in &needed_by[index] {
            waiting[*next] -= 1;
            if waiting[*next] == 0 {
                ready.push(Reverse(*next));
            }
        }
    }
    if order.len() == needs.len() { Ok(order) } else { Err(cycles(needs, &waiting)) }
}

/// Every unsorted node depends on another unsorted node, so following those edges must end in a cycle.
fn cycles(needs: &[Vec<usize>], waiting: &[usize]) -> Vec<Vec<usize>> {
    let mut seen = vec![false; needs.len()];
    let mut cycles = Vec::new();
    for start in (0..needs.len()).filter(|index| waiting[*index] > 0) {
        let mut path = Vec::new();
        let mut at = start;
        while !std::mem::replace(&mut seen[at], true) {
            path.push(at);
            at = needs[at].iter().copied().find(|need| waiting[*need] > 0).unwrap_or(at);
        }
        cycles.extend(path.iter().position(|index| *index == at).map(|first| path.split_off(first)));
    }
    cycles
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_graph_gives_a_true_order_or_true_cycles() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let size = random.usize(1..8);
            let mut some = || (0..random.usize(..5) / 2).map(|_| random.usize(..size)).collect();
            let needs: Vec<Vec<usize>> = (0..size).map(|_| some()).collect();
            match topological_sort(&needs) {
                Ok(order) => {
                    let rank = |index: usize| order.iter().position(|other| *other == index).unwrap();
                    assert!((0..size).all(|index| needs[index].iter().all(|need| rank(*need) < rank(index))));
                }
                Err(cycles) => {
                    let closed = |cycle: &Vec<usize>| {
                        (0..cycle.len()).all(|at| needs[cycle[at]].contains(&cycle[(at + 1) % cycle.len()]))
                    };
                    assert!(!cycles.is_empty() && cycles.iter().all(closed), "{needs:?}");
                }
            }
        }
    }
}
