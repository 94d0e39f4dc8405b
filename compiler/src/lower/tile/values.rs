//! Writes each node in the layouts that its users want.

use super::{
    kernel::{Kernel, MAX_REGISTERS, code},
    layout::Layout,
};
use crate::{
    element::Type,
    ir::{Id, Node, Op},
    refusal::{Result, refusal},
};

/// Of one tile in one thread. The compiler keeps in registers only those that are needed at one time.
const MOST_ELEMENTS: usize = 256;

impl Kernel<'_> {
    /// Users come after what they use, so going backwards finds all that is wanted of a node.
    pub fn write_nodes(&mut self) -> Result<()> {
        for (id, node) in self.slice.0.clone().into_iter().rev() {
            match node.op() {
                Op::NoAxes | Op::Axis | Op::Window => {}
                Op::Store => self.store(id, node),
                Op::Local if self.bits(id) > 0 => {
                    // Small elements share their registers.
                    let (len, together) = (self.layout_of(id).len(), (4 / node.of().size()).max(1));
                    code!(self, id, "Held<{}, {len}, {}> v{id};", node.of().name(), together.min(len));
                }
                _ if self.is_plain(id) => self.write_single(id),
                _ => self.write_tile(id, node),
            }
            if let Some(len) = self.wanted[usize::from(id)].iter().map(Layout::len).find(|&len| len > MOST_ELEMENTS) {
                let (shape, threads) = (self.expression.shape(id), self.threads());
                return Err(refusal!(
                    TooLarge,
                    "each of {threads} threads would have {len} elements of a tile that is {shape}, and has {MAX_REGISTERS} registers"
                ));
            }
        }
        Ok(())
    }

    /// A call's inputs come first on the tape. Large ones are loaded only when they are needed, so that they take no
    /// registers during an earlier loop.
    pub fn sink_inputs(&mut self) {
        let (expression, nodes) = (self.expression, &self.slice.0);
        let users = |id: Id| nodes.iter().filter(move |(_, user)| user.arguments().any(|argument| argument == id));
        let is_input = |id: Id, node: Node| match (node.op(), node.fields()[0]) {
            (Op::Cast, from) => expression.node(from).op() == Op::Operand && users(from).count() == 1 && id == from + 1,
            (op, _) => op == Op::Operand,
        };
        let first_store = self.slice.with(Op::Store).next();
        for &(id, _) in
            nodes.iter().filter(|&&(id, node)| is_input(id, node) && expression.shape(id).bits() > self.thread_bits + 2)
        {
            let user = users(id).chain(&first_store).map(|&(user, _)| user).min().unwrap_or(id).max(id);
            let moved = std::mem::take(&mut self.code[usize::from(id)]).concat();
            self.code[usize::from(expression.scopes(user).last().unwrap_or(user))][0].splice(..0, moved);
        }
    }

    /// Whether it is a single value that each thread computes for itself from others, or a marker.
    pub fn is_plain(&self, id: Id) -> bool {
        let op = self.expression.node(id).op();
        self.bits(id) == 0
            && (op == Op::Block || !op.needs_tiles())
            && op != Op::Store
            && !self.expression.is_atomic(id)
    }

    pub fn single(&self, id: Id) -> String {
        let node = self.expression.node(id);
        match node.op() {
            Op::Block => format!("i64 v{id} = block{};", node.fields()[0]),
            Op::Operand => self.load_single(id),
            _ => self.source.statement(self.expression, id),
        }
    }

    /// The start of a loop, with no hint on unrolling it.
    pub fn plain_loop(&self, id: Id) -> String {
        let (node, [start, end, _]) = (self.expression.node(id), self.expression.node(id).fields());
        format!("for ({} v{id} = v{start}; v{id} < v{end}; v{id}++) {{", node.of().name())
    }

    fn write_single(&mut self, id: Id) {
        let node = self.expression.node(id);
        if node.op() == Op::Loop
            && self.multiplications().any(|(product, _)| self.expression.scopes(product).any(|scope| scope == id))
        {
            // Unrolled, such a loop makes the assembler spill its sums.
            code!(self, id, "#pragma unroll 1\n{}", self.plain_loop(id));
        } else {
            code!(self, id, "{}", self.single(id));
        }
        if !self.wanted[usize::from(id)].is_empty() {
            code!(self, id, "{} t{id}_0[1] = {{v{id}}};", self.type_name(id));
        }
    }

    fn write_tile(&mut self, id: Id, node: Node) {
        let is_atomic = self.expression.is_atomic(id);
        let is_anchored = is_atomic
            || self.is_variable_access(id)
            || matches!(node.op(), Op::Total | Op::Running | Op::Pick | Op::Mma | Op::MmaTf32);
        let is_firm =
            self.preferences[usize::from(id)].as_ref().is_some_and(|own| own.is_firm) && self.renaming(id).is_none();
        // A single value is the same in all layouts, and plain nodes may read it.
        if self.bits(id) == 0 && node.op() != Op::Write {
            self.want(id, &self.row_major(0));
        }
        let wanted = Vec::from_iter(
            self.wanted[usize::from(id)].clone().into_iter().map(|layout| (self.want(id, &layout), layout)),
        );
        if is_anchored || is_firm {
            let home = match node.op() {
                Op::Mma | Op::MmaTf32 => self.product(id).sums,
                Op::Running => self.layout_of(node.fields()[0]),
                _ if self.is_variable_access(id) => self.layout_of(node.fields()[0]),
                _ => self.layout_of(id),
            };
            self.compute(id, node, (&format!("t{id}"), &home));
            for (name, layout) in &wanted {
                // Of the threads that have one place, only the first has reached it.
                match *layout == home && !(is_atomic && home.repeated() > 0) {
                    true => code!(self, id, "auto& {name} = t{id};"),
                    false => self.convert(id, self.type_name(id), (&format!("t{id}"), &home), (name, layout), None),
                }
            }
        } else {
            wanted.iter().for_each(|(name, layout)| self.compute(id, node, (name, layout)));
        }
        if self.bits(id) == 0 && node.op() != Op::Write {
            code!(self, id, "{} v{id} = t{id}_0[0];", self.type_name(id));
        }
    }

    /// Declares an array, and gives it the node's elements in a layout.
    fn compute(&mut self, id: Id, node: Node, (name, layout): (&str, &Layout)) {
        let ([first, second, _], shape) = (node.fields(), self.expression.shape(id));
        let value = match (node.op(), self.renaming(id)) {
            (Op::LoadTile | Op::Operand, _) => return self.load(id, (name, layout)),
            (Op::Total | Op::Running, _) => return self.along_axis(id, node, name),
            (Op::Pick, _) => return self.pick(id, node, (name, layout)),
            (Op::Mma | Op::MmaTf32, _) => return self.multiply(id, name),
            (Op::Iota, _) => layout.offset(|bit| 1 << bit),
            (Op::Unpack, _) => self.field("field", id, layout),
            (Op::Cast, _) if node.of() == Type::F32 && self.expression.node(first).op() == Op::Unpack => {
                self.field("real_field", first, layout)
            }
            (_, Some(map)) => self.element(first, layout, &map),
            (Op::Load, _) if self.is_variable_access(id) => format!("v{first}[e]"),
            (Op::Write, _) if self.is_variable_access(id) => {
                let value = self.broadcast_element(second, layout, shape);
                return code!(self, id, "EACH(e, {}) v{first}.set(e, {value});", layout.len());
            }
            (Op::Cast, _)
                if (self.expression.node(first).of(), node.of()) == (Type::E4m3, Type::F32) && layout.len() > 1 =>
            {
                let codes = self.want(first, layout);
                return code!(
                    self,
                    id,
                    "f32 {name}[{}];\ntile::widen_all<{}>({name}, {codes});",
                    layout.len(),
                    self.pair_step(id, layout)
                );
            }
            (Op::Cast, _) if is_rounded_in_pairs(self.expression.node(first).of(), node.of(), layout) => {
                let wide = self.want(first, layout);
                return code!(
                    self,
                    id,
                    "{} {name}[{}];\ntile::round_all<{}>({name}, {wide});",
                    node.of().name(),
                    layout.len(),
                    self.pair_step(id, layout)
                );
            }
            _ => return self.elementwise(id, node, (name, layout)),
        };
        code!(self, id, "{} {name}[{1}];\nEACH(e, {1}) {name}[e] = {value};", self.type_name(id), layout.len());
    }

    /// How far apart the registers of neighbours are, along the axis that the first lanes share. Those fill one word.
    fn pair_step(&self, id: Id, layout: &Layout) -> usize {
        let (shape, lane) = (self.expression.shape(id), layout.threads[0].unwrap_or(0));
        let axis = (0..shape.rank()).map(|axis| shape.bits_of(axis)).find(|bits| bits.contains(&lane));
        axis.map(|bits| bits.start).filter(|&bit| layout.is_register(bit)).map_or(1, |bit| layout.register_of(1 << bit))
    }

    /// Element `e` of an `Unpack`, by this function.
    fn field(&mut self, function: &str, id: Id, layout: &Layout) -> String {
        let ([packed, bits, _], map) = (self.expression.node(id).fields(), self.renaming(id).expect("it has fields"));
        let number = layout.offset(|bit| if map.from[bit].is_none() { 1 << bit } else { 0 });
        format!("tile::{function}<{bits}>({}, {number})", self.element(packed, layout, &map))
    }

    /// The statement of an element kernel, in a loop where its arguments have their usual names.
    fn elementwise(&mut self, id: Id, node: Node, (name, layout): (&str, &Layout)) {
        let (mut arguments, is_atomic) = (Vec::from_iter(node.arguments()), self.expression.is_atomic(id));
        arguments.sort_unstable();
        arguments.dedup();
        let target = |id: Id| self.expression.reached(id).filter(|_| self.expression.is_atomic(id)).map(|(k, _)| k);
        let overwrites = matches!(node.op(), Op::Write | Op::Swap | Op::CompareExchange)
            && self.expression.scopes(id).any(|scope| self.expression.node(scope).op() == Op::Loop);
        if is_atomic
            && (overwrites || self.slice.0.iter().any(|&(other, _)| other != id && target(other) == target(id)))
        {
            // The block's own accesses keep their order.
            code!(self, id, "meet<N>();");
        }
        code!(self, id, "{} {name}[{1}];\nEACH(e, {1}) {{", self.type_name(id), layout.len());
        for argument in arguments {
            let element = self.broadcast_element(argument, layout, self.expression.shape(id));
            code!(self, id, "{} v{argument} = {element};", self.type_name(argument));
        }
        if is_atomic {
            code!(self, id, "v{}.is_inside &= {};", node.fields()[0], layout.is_leader());
        }
        code!(self, id, "{}", self.source.statement(self.expression, id));
        if node.op() != Op::Write {
            code!(self, id, "{name}[e] = v{id};");
        }
        code!(self, id, "}}");
    }
}

pub fn is_rounded_in_pairs(from: Type, to: Type, layout: &Layout) -> bool {
    from == Type::F32 && matches!(to, Type::F16 | Type::Bf16) && layout.len() > 1
}
