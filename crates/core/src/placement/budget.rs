//! The bound on the search, which keeps a large or hopeless file from taking long.

/// How many minutes may be looked at: a measure of time that is the same on every machine.
#[derive(Clone, Copy)]
pub(super) struct Budget {
    /// In lining crowds up. Those left over are placed one by one.
    pub lining: usize,
    pub mending: usize,
}

impl Budget {
    pub(super) const FOR_A_FILE: Self = Self { lining: 2_000_000, mending: 3_000_000 };

    /// For a layout that would only be steadier than one already found.
    pub(super) const FOR_STEADYING: Self = Self { lining: 2_000_000, mending: 1_000_000 };

    /// What one cluster may spend. It leaves half, if others are still to come.
    pub(super) fn share(self, is_last: bool) -> Self {
        if is_last { self } else { Self { lining: self.lining / 2, mending: self.mending / 2 } }
    }

    pub(super) fn spend(&mut self, spent: Self) {
        self.lining = self.lining.saturating_sub(spent.lining);
        self.mending = self.mending.saturating_sub(spent.mending);
    }
}
