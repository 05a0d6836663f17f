//! A stand-in for the kubelet. No container runs.

pub(crate) mod node;
