//! Small pieces for state that concurrent resources share.

use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// Locks `mutex`. A panic in one resource must not take the others down, so poisoning is ignored.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// One shared value for each key, made on first use.
pub struct PerKey<K, V>(Mutex<HashMap<K, Arc<V>>>);

impl<K, V> Default for PerKey<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Eq + Hash, V> PerKey<K, V> {
    pub fn get_or(&self, key: K, make: impl FnOnce() -> V) -> Arc<V> {
        Arc::clone(lock(&self.0).entry(key).or_insert_with(|| Arc::new(make())))
    }

    pub fn get(&self, key: K) -> Arc<V>
    where
        V: Default,
    {
        self.get_or(key, V::default)
    }
}

/// One shared value of each type, made on first use.
#[derive(Default)]
pub struct PerType(Mutex<HashMap<TypeId, Arc<dyn Any + Send + Sync>>>);

impl PerType {
    pub fn get<T: Default + Send + Sync + 'static>(&self) -> Arc<T> {
        let value = lock(&self.0).entry(TypeId::of::<T>()).or_insert_with(|| Arc::new(T::default())).clone();
        value.downcast().unwrap_or_default()
    }
}
