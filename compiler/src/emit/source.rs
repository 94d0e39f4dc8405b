//! The body of a kernel, as it is being written.

use super::statements::Statements;
use crate::ir::{Expression, Id, Op, Slice};

/// If an expression's long functions take more instructions than this, they are called and not inlined. The time to
/// compile one function grows faster than its length.
const LONG: usize = 1024;

/// The body of a kernel.
pub(crate) struct Source {
    pub preamble: String,
    /// How many threads a multiprocessor should hold at once. Left to itself, the assembler saves registers by issuing
    /// loads late, or spends them and leaves few threads.
    pub resident_threads: Option<usize>,
    /// The shared memory that its launch gives it.
    pub shared_bytes: usize,
    /// Whether each thread waits for the kernel before this one.
    pub is_dependent: bool,
    /// Whether it is to serve every layout, and so knows no stride.
    pub is_general: bool,
    /// Of the outer axes that it has parameters for.
    pub rank: usize,
    /// The target whose additions go to the block's `sums`.
    pub binned: Option<usize>,
    /// Statements that follow the next loop over the elements.
    pub pending: Vec<String>,
    /// The operands that it has parameters for, and the objects.
    pub used: Vec<usize>,
    pub objects: Vec<usize>,
    /// How many words of host numbers it reads.
    pub numbers: usize,
    pub text: String,
    depth: usize,
}

/// Adds a formatted line to a [`Source`].
macro_rules! emit {
    ($source:expr, $($text:tt)+) => {{
        let text = format!($($text)+);
        $source.line(&text)
    }};
}

pub(crate) use emit;

impl Source {
    /// For a kernel that computes this slice, with these headers of skeletons.
    pub fn new(skeletons: &[&str], used: &[usize], slice: &Slice) -> Self {
        let sorted = |mut operands: Vec<usize>| {
            operands.sort_unstable();
            operands.dedup();
            operands
        };
        // C++ has no empty array, so a kernel without operands gets one that it does not use.
        let used = if used.is_empty() { &[0] } else { used };
        let ends = slice.with(Op::Number).map(|(_, node)| usize::from(node.fields()[0]) + node.of().size().div_ceil(8));
        let objects = sorted([Op::Object, Op::Size].map(|op| slice.operands(op)).concat());
        let headers = [
            (true, "expr"),
            (slice.has(Op::RandomBits) || slice.has(Op::RandomNormal), "random"),
            (slice.0.iter().any(|(_, node)| node.of().is_complex()), "complex"),
            (!objects.is_empty() || slice.has(Op::Local), "places"),
        ];
        let wanted = headers.iter().filter(|(is_wanted, _)| *is_wanted).map(|(_, name)| name).chain(skeletons);
        let is_long = slice.0.iter().map(|(_, node)| node.op().cost()).filter(|&cost| cost > 3).sum::<usize>() > LONG;
        let mut preamble = String::from(if is_long { "#define LONG_EXPRESSION\n" } else { "" });
        preamble.extend(wanted.map(|name| format!("#include \"{name}.cuh\"\n")));
        Self {
            preamble,
            resident_threads: None,
            shared_bytes: 0,
            is_dependent: false,
            is_general: false,
            rank: 0,
            binned: None,
            pending: Vec::new(),
            used: sorted(used.to_vec()),
            objects,
            numbers: ends.max().unwrap_or(0),
            text: String::new(),
            depth: 1,
        }
    }

    pub fn line(&mut self, text: &str) {
        self.depth -= usize::from(text.starts_with('}'));
        let depth = if text.starts_with('#') { 0 } else { self.depth };
        self.text.extend(["    ".repeat(depth).as_str(), text, "\n"]);
        self.depth += usize::from(text.ends_with('{'));
    }

    fn place(&self, k: usize) -> usize {
        self.used.binary_search(&k).expect("a kernel names the operands that it uses")
    }

    /// The parameters of operand `k`.
    pub fn operand(&self, k: usize) -> String {
        format!("p.operands[{}]", self.place(k))
    }

    /// How far operand `k` has moved along the outer axes.
    pub fn offset(&self, k: usize) -> String {
        format!("offsets.of[{}]", self.place(k))
    }

    /// A stride of operand `k`. Unless it is general, the kernel is made for one that is 0 or 1.
    pub fn stride(&self, k: usize, name: &str, value: isize) -> String {
        if matches!(value, 0 | 1) && !self.is_general {
            value.to_string()
        } else {
            format!("{}.{name}", self.operand(k))
        }
    }

    /// `rest` is what the block's own axes leave of its number.
    pub fn declare_offsets(&mut self, rest: &str) {
        let arguments = if self.rank == 0 { String::new() } else { format!("({rest}, p.sizes, p.strides)") };
        emit!(self, "const Offsets<{}> offsets{arguments};", self.used.len());
    }

    fn style<'a>(&self, expression: &'a Expression) -> Statements<'a> {
        Statements { expression, hoisted: &[], is_near: None, binned: self.binned }
    }

    /// One node, whose arguments are declared.
    pub fn statement(&self, expression: &Expression, id: Id) -> String {
        self.style(expression).of((id, expression.node(id)))
    }

    /// The nodes of a slice, in order.
    pub fn statements(&mut self, expression: &Expression, slice: &Slice) {
        let statements = self.style(expression);
        slice.0.iter().for_each(|&node| self.line(&statements.of(node)));
    }

    /// A loop over the elements of the thread's `share` that computes the `roots`, and then runs the statements that
    /// use them.
    pub fn for_each_element(&mut self, expression: &Expression, roots: &[Id], uses: &[String]) {
        self.for_each_element_after(expression, &[], roots, uses);
    }

    /// The same, behind [`hoist`](Self::hoist).
    pub fn for_each_element_after(&mut self, expression: &Expression, hoisted: &[Id], roots: &[Id], uses: &[String]) {
        self.element_loop(&Statements { hoisted, ..self.style(expression) }, "e++", roots, uses);
        std::mem::take(&mut self.pending).iter().for_each(|statement| self.line(statement));
    }

    /// Makes these loads for all the thread's elements at once. A warp whose indices are all near does not check each.
    ///
    /// Every thread of the block gets here, and its indices lie between those of its first element and its last.
    pub fn hoist(&mut self, expression: &Expression, loads: &[Id]) {
        let [near, far] = [true, false].map(|is_near| Statements { is_near: Some(is_near), ..self.style(expression) });
        let coordinates = Vec::from_iter(expression.slice(loads.iter().copied(), false).with(Op::Coordinate));
        let tests = Vec::from_iter(coordinates.iter().map(|&(id, _)| near.test(id)));
        let indices = Vec::from_iter(coordinates.iter().map(|(_, node)| node.fields()[1]));
        let uses = Vec::from_iter(loads.iter().map(|id| format!("loaded{id}[e] = v{id};")));
        loads.iter().for_each(|&id| emit!(self, "{} loaded{id}[E];", expression.node(id).of().name()));
        coordinates.iter().for_each(|(id, _)| emit!(self, "u64 first{id} = 0;"));
        self.line("bool is_near = true;");
        self.element_loop(&near, "e += E > 1 ? E - 1 : 1", &indices, &tests);
        self.line("if (in_all_lanes(is_near)) {");
        self.element_loop(&near, "e++", loads, &uses);
        self.line("} else {");
        self.element_loop(&far, "e++", loads, &uses);
        self.line("}");
    }

    fn element_loop(&mut self, statements: &Statements<'_>, step: &str, roots: &[Id], uses: &[String]) {
        let Statements { expression, hoisted, .. } = statements;
        let slice =
            expression.slice_given(roots.iter().copied(), |id, node| node.op() == Op::Line || hoisted.contains(&id));
        let is_target = |&k: &usize| expression.object(k).is_some_and(|object| object.is_target);
        self.line("#pragma unroll");
        emit!(self, "for (int e = 0; e < E; {step}) {{");
        if slice.has(Op::Loop) || slice.operands(Op::Object).iter().any(is_target) {
            self.line("const bool is_live = share.has(e);");
        }
        slice.0.iter().for_each(|&node| self.line(&statements.of(node)));
        uses.iter().for_each(|statement| self.line(statement));
        self.line("}");
    }
}
