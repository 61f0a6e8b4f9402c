//! What to watch, in order to hear of every change to some files.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

/// The changes that matter, besides being moved or deleted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Interest {
    /// None: it is a folder on the way.
    Presence,
    /// New entries, in a folder that lacks the next part of the way.
    Entries,
    /// Any change of a file or a link.
    Content,
}

pub type Routes = BTreeMap<PathBuf, Interest>;

/// Every folder, link and file on the way to `paths`.
pub fn to<'a>(paths: impl Iterator<Item = &'a Path>) -> Routes {
    let mut routes = Routes::new();
    for path in paths.filter_map(|path| std::path::absolute(path).ok()) {
        trace(&mut PathBuf::new(), &path, &mut 40, &mut routes);
    }
    routes
}

/// Walks `path` from `here` as the kernel would. `None` when it leads nowhere.
fn trace(here: &mut PathBuf, path: &Path, links_left: &mut u8, routes: &mut Routes) -> Option<()> {
    for part in path.components() {
        if part == Component::ParentDir {
            here.pop();
            continue;
        }
        let next = here.join(part);
        let mut want = |path: &Path, interest: Interest| {
            let known = routes.entry(path.to_owned()).or_insert(interest);
            *known = interest.max(*known);
        };
        let Ok(file) = next.symlink_metadata() else {
            want(here, Interest::Entries);
            return None;
        };
        want(&next, if file.is_dir() { Interest::Presence } else { Interest::Content });
        if file.is_symlink() {
            *links_left = links_left.checked_sub(1)?;
            trace(here, &next.read_link().ok()?, links_left, routes)?;
        } else {
            *here = next;
        }
    }
    Some(())
}
