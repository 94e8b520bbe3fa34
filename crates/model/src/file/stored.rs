//! This module holds the link between a type in a model file and the type of `learn` that it stands
//! for.
//!
//! The files beside this one declare every stored type. In each declaration, the name to the left of
//! `=>` is in users' files and must never change. The name to its right is `learn`'s, and the
//! compiler asks for it to be updated when `learn` changes.

use ndarray::Array2;
use orchestrator_learn::hyper::Hyper;
use orchestrator_learn::learner::Learner;
use orchestrator_learn::step::Step;

pub(super) trait Stored {
    type Live;
    fn store(live: Self::Live) -> Self;
    fn load(self) -> Self::Live;
}

/// Declares a stored struct or enum, and its conversions.
macro_rules! stored {
    (struct $name:ident = $live:ty { $($field:ident: $type:ty => $source:ident,)* }) => {
        #[derive(serde::Serialize, serde::Deserialize)]
        pub(super) struct $name { $($field: $type,)* }

        impl Stored for $name {
            type Live = $live;
            fn store(live: $live) -> Self {
                Self { $($field: Stored::store(live.$source),)* }
            }
            fn load(self) -> $live {
                Self::Live { $($source: self.$field.load(),)* }
            }
        }
    };
    (struct $name:ident($type:ty) = $live:path) => {
        #[derive(serde::Serialize, serde::Deserialize)]
        pub(super) struct $name($type);

        impl Stored for $name {
            type Live = $live;
            fn store(live: $live) -> Self {
                Self(Stored::store(live.0))
            }
            fn load(self) -> $live {
                $live(self.0.load())
            }
        }
    };
    ($(#[$case:meta])? enum $name:ident = $live:ty { $(
        $variant:ident
        $(($value:ident: $inner:ty))?
        $({ $($field:ident: $type:ty => $source:ident),* })?
        => $origin:ident,
    )* }) => {
        #[derive(serde::Serialize, serde::Deserialize)]
        $(#[$case])?
        pub(super) enum $name { $($variant $(($inner))? $({ $($field: $type),* })?,)* }

        impl Stored for $name {
            type Live = $live;
            fn store(live: $live) -> Self {
                type Live = $live;
                match live {$(
                    Live::$origin $(($value))? $({ $($source),* })? => Self::$variant
                        $((Stored::store($value)))? $({ $($field: Stored::store($source)),* })?,
                )*}
            }
            fn load(self) -> $live {
                type Live = $live;
                match self {$(
                    Self::$variant $(($value))? $({ $($field),* })? => Live::$origin
                        $(($value.load()))? $({ $($source: $field.load()),* })?,
                )*}
            }
        }
    };
}
pub(super) use stored;

macro_rules! stored_as_they_are {
    ($($type:ty),*) => {$(
        impl Stored for $type {
            type Live = Self;
            fn store(live: Self) -> Self {
                live
            }
            fn load(self) -> Self {
                self
            }
        }
    )*};
}

stored_as_they_are!(bool, usize, f64, String, Array2<f64>);
// Settings are stored as a workflow spells them, and those keys are promised to users already.
stored_as_they_are!(Step, Learner, Hyper<f64>);

impl<T: Stored> Stored for Vec<T> {
    type Live = Vec<T::Live>;
    fn store(live: Self::Live) -> Self {
        live.into_iter().map(T::store).collect()
    }
    fn load(self) -> Self::Live {
        self.into_iter().map(T::load).collect()
    }
}

impl<S: Stored> Stored for Box<S> {
    type Live = Box<S::Live>;
    fn store(live: Self::Live) -> Self {
        Box::new(S::store(*live))
    }
    fn load(self) -> Self::Live {
        Box::new((*self).load())
    }
}

impl<T: Stored> Stored for Option<T> {
    type Live = Option<T::Live>;
    fn store(live: Self::Live) -> Self {
        live.map(T::store)
    }
    fn load(self) -> Self::Live {
        self.map(T::load)
    }
}

impl<A: Stored, B: Stored> Stored for (A, B) {
    type Live = (A::Live, B::Live);
    fn store((a, b): Self::Live) -> Self {
        (A::store(a), B::store(b))
    }
    fn load(self) -> Self::Live {
        (self.0.load(), self.1.load())
    }
}
