//! Append-only tables, each with its own index type.

use std::{
    collections::HashMap,
    marker::PhantomData,
    num::NonZeroU32,
    ops::{Index, IndexMut},
};

use crate::wire::IdKey;

pub trait Ix: Copy {
    fn at(position: usize) -> Self;
    fn position(self) -> usize;
}

macro_rules! index_type {
    ($($name:ident),*) => {$(
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(NonZeroU32);

        impl Ix for $name {
            fn at(position: usize) -> Self {
                Self(NonZeroU32::MIN.saturating_add(position.try_into().unwrap_or(u32::MAX)))
            }
            fn position(self) -> usize {
                self.0.get() as usize - 1
            }
        }
    )*};
}

index_type!(MessageIx, BlockIx, CallIx, ReplyIx, NoticeIx);

#[derive(Debug)]
pub struct Table<I, T>(Vec<T>, PhantomData<I>);

impl<I, T> Default for Table<I, T> {
    fn default() -> Self {
        Self(Vec::new(), PhantomData)
    }
}

impl<I: Ix, T> Table<I, T> {
    pub(super) fn push(&mut self, row: T) -> I {
        self.0.push(row);
        I::at(self.0.len() - 1)
    }

    pub fn rows(&self) -> &[T] {
        &self.0
    }

    pub fn indexes(&self) -> impl DoubleEndedIterator<Item = I> + ExactSizeIterator + use<I, T> {
        (0..self.0.len()).map(I::at)
    }
}

impl<I: Ix, T> Index<I> for Table<I, T> {
    type Output = T;
    fn index(&self, index: I) -> &T {
        &self.0[index.position()]
    }
}

impl<I: Ix, T> IndexMut<I> for Table<I, T> {
    fn index_mut(&mut self, index: I) -> &mut T {
        &mut self.0[index.position()]
    }
}

/// Finds a row by its id. A big log has hundreds of thousands, so an entry is 12 bytes.
#[derive(Debug)]
pub struct KeyMap<I>(HashMap<[u32; 2], I, foldhash::fast::RandomState>);

impl<I> Default for KeyMap<I> {
    fn default() -> Self {
        Self(HashMap::default())
    }
}

impl<I: Ix> KeyMap<I> {
    fn halves(key: IdKey) -> [u32; 2] {
        [(key.0 >> 32) as u32, key.0 as u32]
    }

    pub fn get(&self, key: IdKey) -> Option<I> {
        self.0.get(&Self::halves(key)).copied()
    }

    pub fn insert(&mut self, key: IdKey, row: I) {
        self.0.insert(Self::halves(key), row);
    }

    pub fn iter(&self) -> impl Iterator<Item = (IdKey, I)> {
        self.0.iter().map(|([high, low], row)| (IdKey(u64::from(*high) << 32 | u64::from(*low)), *row))
    }
}
