//! Writes nodes as C++. All the text comes from this crate's tables and from numbers, and none from a user.
//!
//! Node `n` is `vn`, element `e` of operand `k` is `xk[e]`, and the total that node `n` takes along the line is `totaln`.
//! The elements that pad a thread's share run too, but unless `is_live` they start no loop and reach no target.

use crate::ir::{Expression, Id, Node, Op, Policy};

/// How one kernel writes its nodes.
pub(super) struct Statements<'a> {
    pub expression: &'a Expression,
    /// The loads that the kernel has made already.
    pub hoisted: &'a [Id],
    /// For the coordinates of those loads, whether their check has passed.
    pub is_near: Option<bool>,
    /// The target whose additions go to the block's `sums`.
    pub binned: Option<usize>,
}

impl Statements<'_> {
    pub fn of(&self, (id, node): (Id, Node)) -> String {
        let (of, [a, b, _], op) = (node.of().name(), node.fields(), node.op());
        let arguments = Vec::from_iter(node.arguments().map(|argument| format!("v{argument}"))).join(", ");
        let bits = u32::from(b) << 16 | u32::from(a);
        let value = match op {
            Op::Store | Op::Reduce => unreachable!("the skeleton takes the results"),
            _ if op.needs_tiles() => unreachable!("`lower::tile` writes those"),
            Op::Loop => {
                let outer = |scope| matches!(self.expression.node(scope).op(), Op::Loop | Op::Function);
                let guard = if self.expression.scopes(id).any(outer) { "" } else { "if (is_live) " };
                return format!("{guard}for ({of} v{id} = v{a}; v{id} < v{b}; v{id}++) {{");
            }
            Op::While => return format!("if (!v{a}) break;"),
            Op::If => return format!("if (v{a}) {{"),
            Op::Else => return "} else {".into(),
            Op::Function => return "{".into(),
            Op::End => return "}".into(),
            Op::Return => return format!("result.c{b} = v{a};"),
            Op::Local if b == 0 => return format!("{of} v{id} = {{}};"),
            Op::Local => return format!("{of} local{id}[{}] = {{}}; Place v{id} = {{0, true}};", a.max(1)),
            Op::Object => return format!("Place v{id} = {};", self.origin(id)),
            Op::Coordinate => {
                let check = match self.is_near {
                    Some(true) => "near_",
                    Some(false) if node.policy() == Policy::Wrap => "far_",
                    _ => "",
                };
                let (is_small, size, stride) = self.axis(id);
                let function = format!("place::{check}{}<{is_small}>", node.policy().function());
                let first = if self.is_near == Some(true) { format!(", first{id}") } else { String::new() };
                return format!("Place v{id} = {function}({arguments}{first}, {size}, {stride});");
            }
            Op::Write => return format!("{};", self.access(id, node, &arguments)),
            Op::Load if self.hoisted.contains(&id) => format!("loaded{id}[e]"),
            Op::Operand => format!("x{a}[e]"),
            Op::Number => format!("op::number<{of}>(p.numbers + {a})"),
            Op::Line => format!("total{id}"),
            Op::Argument => format!("{}.c{b}", ["left", "right"][usize::from(a)]),
            Op::Size => format!("p.object{a}.sizes[{b}]"),
            Op::IsInside if self.is_variable(a) => "true".into(),
            Op::IsInside => format!("v{a}.is_inside"),
            Op::Literal if node.of().is_real() => format!("bit_cast<f32>({bits:#x}u)"),
            Op::Literal => format!("{of}({})", bits as i32),
            _ if op.accesses() => self.access(id, node, &arguments),
            Op::Cast | Op::Reinterpret | Op::Join | Op::RandomBits | Op::RandomNormal => {
                format!("op::{}<{of}>({arguments})", op.function())
            }
            _ => format!("op::{}({arguments})", op.function()),
        };
        // The compiler would try to evaluate a `const` one through all before it, in time that grows with the square.
        format!("{of} v{id} = {value};")
    }

    fn is_variable(&self, place: Id) -> bool {
        let node = self.expression.node(place);
        node.op() == Op::Local && node.fields()[1] == 0
    }

    fn origin(&self, id: Id) -> String {
        let (k, object) = self.expression.reached(id).expect("the verifier has found the object");
        let offset = if object.follows { format!(" + x{k}[e]") } else { String::new() };
        format!("{{p.object{k}.start{offset}, {}}}", if object.is_target { "is_live" } else { "true" })
    }

    /// For a coordinate: whether 32 bits are enough, and the size and the stride of its axis.
    fn axis(&self, id: Id) -> (bool, String, String) {
        let Some((k, object)) = self.expression.reached(id) else {
            return (true, self.expression.node(self.expression.root(id)).fields()[0].to_string(), "1".into());
        };
        let axis = self.expression.axis(id);
        let stride = match object.unit_axis() == Some(axis) {
            true => object.of.size().to_string(),
            false => format!("p.object{k}.strides[{axis}]"),
        };
        (object.is_small(), format!("p.object{k}.sizes[{axis}]"), stride)
    }

    /// Notes whether a coordinate is near, and its index for the thread's first element.
    pub fn test(&self, id: Id) -> String {
        let node = self.expression.node(id);
        let (policy, index, size) = (node.policy().function(), node.fields()[1], self.axis(id).1);
        format!("is_near &= place::is_near_{policy}(v{index}, {size}), first{id} = e == 0 ? v{index} : first{id};")
    }

    fn access(&self, id: Id, node: Node, arguments: &str) -> String {
        let ([place, value, _], function, of) = (node.fields(), node.op().function(), node.of());
        match self.expression.reached(id) {
            None if self.is_variable(place) && node.op() == Op::Load => format!("v{place}"),
            None if self.is_variable(place) => format!("v{place} = v{value}"),
            None => format!("local::{function}(local{}, {arguments})", self.expression.root(id)),
            Some((k, _)) if self.binned == Some(k) => format!("sums.add({arguments})"),
            Some((_, object)) if object.is_target => format!("target::{function}<{}>({arguments})", of.name()),
            Some(_) => format!("table::load<{}>({arguments})", of.name()),
        }
    }
}
