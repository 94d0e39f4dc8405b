//! For `order.cuh`, and the sorts and selections that are built on it.

use super::grid::Divisor;

crate::shared! {
    constants {
        /// Of a block that only reads its keys.
        const SCANNING_THREADS: usize = 256;
        /// How many values a digit of the radix sort has.
        const DIGITS: usize = 256;
        /// The fewest elements in a group. The most are 32 times as many.
        const LEAST_GROUP: usize = 16;
        /// What one pass of a selection finds.
        const SELECTED_BITS: usize = 11;
        /// Of the ranks in one selection.
        const MOST_PAIRS: usize = 4;
    }
    enums {
        /// What one launch of a selection does.
        enum SelectStage { AllPasses, AddCounts, ReadCounts }
    }
    structs {
        /// Lines without gaps, this many elements apart. With an address of 0 there are none.
        #[derive(Default)]
        struct Rows {
            start: u64,
            stride: isize,
        }

        struct Keys {
            rows: Rows,
            lines: usize,
            len: usize,
            is_descending: i32,
        }

        /// How blocks share a line.
        struct Chunks {
            len: usize,
            count: Divisor,
        }

        /// Without `payloads`, each element carries its index.
        struct MergeSort {
            keys: Keys,
            payloads: Rows,
            sorted_keys: Rows,
            sorted_payloads: Rows,
            /// For each line, the numbers of the `kept` groups whose elements are candidates. Without them, all are.
            groups: Rows,
            log_group: i32,
            candidates: i32,
            kept: i32,
            log_lanes: i32,
            payload_bytes: i32,
        }

        /// Without `payloads`, each element carries its index.
        struct RadixPass {
            keys: Keys,
            chunks: Chunks,
            /// For each line, digit and chunk: a count, and after the scan an inclusive total.
            counts: Rows,
            payloads: Rows,
            sorted_keys: Rows,
            sorted_payloads: Rows,
            /// Of the key, from the lowest.
            byte: i32,
        }

        struct Groups {
            keys: Keys,
            chunks: Chunks,
            firsts: Rows,
            log_group: i32,
        }

        /// What the launches of a selection pass on, for one line and pair of ranks.
        struct Selection {
            counts: [[u64; 1 << SELECTED_BITS]; 2],
            /// The bits of each key that are known, and how many elements are below those.
            found: [u64; 2],
            below: [u64; 2],
            has_nan: u64,
        }

        struct Select {
            keys: Keys,
            chunks: Chunks,
            ranks: [[u64; 2]; MOST_PAIRS],
            /// The addresses of a `Selection`, and of two elements, for each line and pair.
            selections: u64,
            selected: u64,
            pairs: Divisor,
            stage: SelectStage,
            known_bits: i32,
            /// Whether one NaN in a line makes all its results NaN.
            spreads_nan: i32,
        }
    }
}
