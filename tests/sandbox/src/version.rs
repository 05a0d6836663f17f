//! The Rancher versions that the sandbox can play.

/// A Rancher release.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Version {
    /// v2.6.11, with Helm 3.9.
    V2_6,
    /// v2.9.3, with Helm 3.17.
    V2_9,
    /// v2.15.0, with Helm 4.
    V2_15,
}

impl Version {
    /// Every version, oldest first.
    pub const ALL: [Self; 3] = [Self::V2_6, Self::V2_9, Self::V2_15];

    /// The value of the setting `server-version`.
    pub fn tag(self) -> &'static str {
        match self {
            Self::V2_6 => "v2.6.11",
            Self::V2_9 => "v2.9.3",
            Self::V2_15 => "v2.15.0",
        }
    }
}
