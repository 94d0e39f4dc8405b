//! Sorting, selection and runs, against the host's stable sort.

mod huge;
mod ranks;
mod reference;
mod runs;
mod sorts;
