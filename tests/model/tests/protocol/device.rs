//! A device that has no context, and is new in each run.

use crate::{Result, driver::*};
use std::{
    any::{Any, TypeId},
    cell::RefCell,
    collections::HashMap,
    marker::PhantomData,
    ptr,
};

std::thread_local! {
    static VALUES: RefCell<HashMap<TypeId, &'static dyn Any>> = RefCell::default();
}

pub struct PerDevice<T>(PhantomData<fn() -> T>);

impl<T: Default + 'static> PerDevice<T> {
    pub const fn new() -> Self {
        Self(PhantomData)
    }

    pub fn get(&self, _: &Device) -> &T {
        let make = || Box::leak(Box::new(T::default())) as &'static dyn Any;
        VALUES.with_borrow_mut(|values| *values.entry(TypeId::of::<T>()).or_insert_with(make)).downcast_ref().unwrap()
    }
}

#[derive(Clone, PartialEq)]
pub struct Device;

pub struct Current;

impl Current {
    pub fn leave(self) -> Result<()> {
        Ok(())
    }
}

impl Drop for Current {
    fn drop(&mut self) {}
}

pub struct MemoryUsage {
    pub used: usize,
    pub reserved: usize,
}

pub struct PlainMemory {
    pub address: CUdeviceptr,
}

impl PlainMemory {
    pub fn free(&mut self) -> Result<()> {
        Ok(())
    }

    pub fn disown(&mut self) {}
}

impl Device {
    pub fn compute_capability(&self) -> (u32, u32) {
        (9, 0)
    }

    /// Forgets all of the last run.
    pub fn fresh() -> Self {
        VALUES.take();
        reset();
        Self
    }

    pub fn enter(&self) -> Result<Current> {
        Ok(Current)
    }

    pub fn make_current(&self) -> Result<Current> {
        Ok(Current)
    }

    pub fn ordinal(&self) -> usize {
        0
    }

    pub fn raw_context(&self) -> CUcontext {
        ptr::null_mut()
    }

    pub fn pool(&self) -> Option<CUmemoryPool> {
        Some(ptr::null_mut())
    }

    pub fn has_retention_limit(&self) -> bool {
        false
    }

    pub fn set_pool_retention(&self, _: usize) -> Result<()> {
        unreachable!("no check asks")
    }

    pub fn reset_pool_peak(&self) -> Result<()> {
        Ok(())
    }

    pub fn trim_pool(&self) -> Result<()> {
        Ok(())
    }

    pub fn pool_usage(&self) -> Result<MemoryUsage> {
        unreachable!("no check asks")
    }

    pub fn allocate_plain(&self, _: usize) -> Result<PlainMemory> {
        unreachable!("the device has a pool")
    }
}
