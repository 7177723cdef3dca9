//! Plans for review.
