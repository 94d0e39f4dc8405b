//! The tag of an element type, by which kernels are named and generated.

macro_rules! codes {
    ($(#[$doc:meta])* $enum:ident -> $row:ty { $($(#[$variant_doc:meta])* $variant:ident = $value:expr,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[repr(u8)]
        pub enum $enum { $($(#[$variant_doc])* $variant),* }

        impl $enum {
            /// In the order of their codes.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            pub fn from_code(code: u8) -> Self {
                Self::ALL[usize::from(code)]
            }

            const fn row(self) -> $row {
                match self { $(Self::$variant => $value),* }
            }
        }
    };
}

#[cfg(feature = "closures")]
pub(crate) use codes;

codes! {
    /// A type, with its name in device code and its size.
    Type -> (&'static str, usize) {
        Bool = ("bool", 1),
        I8 = ("i8", 1), I16 = ("i16", 2), I32 = ("i32", 4), I64 = ("i64", 8),
        U8 = ("u8", 1), U16 = ("u16", 2), U32 = ("u32", 4), U64 = ("u64", 8),
        E4m3 = ("e4m3", 1), E5m2 = ("e5m2", 1), F16 = ("f16", 2), Bf16 = ("bf16", 2), F32 = ("f32", 4), F64 = ("f64", 8),
        C32 = ("c32", 8), C64 = ("c64", 16),
    }
}

impl Type {
    pub const fn name(self) -> &'static str {
        self.row().0
    }

    pub const fn size(self) -> usize {
        self.row().1
    }

    pub const fn is_signed(self) -> bool {
        matches!(self, Self::I8 | Self::I16 | Self::I32 | Self::I64)
    }

    pub const fn is_integer(self) -> bool {
        self.is_signed() || matches!(self, Self::U8 | Self::U16 | Self::U32 | Self::U64)
    }

    /// Whether this type of integers has that one.
    pub const fn holds(self, number: usize) -> bool {
        (number as u128) >> (8 * self.size() - self.is_signed() as usize) == 0
    }

    /// Whether it is `f32` or `f64`.
    pub const fn is_real(self) -> bool {
        matches!(self, Self::F32 | Self::F64)
    }

    pub const fn is_complex(self) -> bool {
        matches!(self, Self::C32 | Self::C64)
    }
}
