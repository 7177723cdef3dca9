//! `check` and `test`: the rules on stored rows, and on a dictionary's own examples.
