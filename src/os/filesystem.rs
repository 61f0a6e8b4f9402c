//! Whether a folder's filesystem is safe for locks and a database.

use std::path::Path;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Local,
    /// Shared with another machine, by the named protocol: its locks cannot be trusted.
    Network(&'static str),
    /// Copied to other machines, by the named service, perhaps in the middle of a write.
    Synced(&'static str),
}

/// The path need not exist yet.
pub fn kind(path: &Path) -> Kind {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let real = path.ancestors().find_map(|folder| folder.canonicalize().ok());
    let real = real.as_deref().unwrap_or(&path);
    if let Some(protocol) = type_name(real).as_deref().and_then(protocol) {
        return Kind::Network(protocol);
    }
    sync_service(real).or_else(|| sync_service(&path)).map_or(Kind::Local, Kind::Synced)
}

fn protocol(type_name: &str) -> Option<&'static str> {
    Some(match type_name.trim_start_matches("fuse.") {
        "nfs" | "nfs4" => "NFS",
        "cifs" | "smb3" | "smbfs" => "SMB",
        "virtiofs" | "AppleVirtIOFS" => "virtiofs",
        "9p" => "9p",
        "afpfs" => "AFP",
        "webdav" => "WebDAV",
        "sshfs" => "SSHFS",
        "vboxsf" => "a VirtualBox shared folder",
        _ => return None,
    })
}

fn sync_service(path: &Path) -> Option<&'static str> {
    const FOLDERS: [(&str, &str); 6] = [
        ("Mobile Documents", "iCloud"),
        ("iCloud Drive", "iCloud"),
        ("Dropbox", "Dropbox"),
        ("OneDrive", "OneDrive"),
        ("Google Drive", "Google Drive"),
        ("GoogleDrive", "Google Drive"),
    ];
    path.iter().filter_map(|name| name.to_str()).find_map(|name| {
        // An account's name may follow: `Dropbox (Work)`, `OneDrive-Personal`.
        let whole_word = |rest: &str| rest.is_empty() || rest.starts_with([' ', '-']);
        let found =
            FOLDERS.iter().find(|folder| name.strip_prefix(folder.0).is_some_and(whole_word));
        found.map(|folder| folder.1)
    })
}

#[cfg(target_os = "macos")]
fn type_name(path: &Path) -> Option<String> {
    let name = rustix::fs::statfs(path).ok()?.f_fstypename;
    Some(name.iter().take_while(|byte| **byte != 0).map(|byte| char::from(*byte as u8)).collect())
}

/// `None` for the common local kinds, which one cheap call rules out.
#[cfg(target_os = "linux")]
fn type_name(path: &Path) -> Option<String> {
    use rustix::fs::{major, minor, stat, statfs};

    // The magic numbers of NFS, three versions of SMB, 9p, FUSE (virtiofs too) and vboxsf.
    const SUSPECTS: [u32; 7] =
        [0x6969, 0x517b, 0xff53_4d42, 0xfe53_4d42, 0x0102_1997, 0x6573_5546, 0x786f_4256];
    if !SUSPECTS.contains(&(statfs(path).ok()?.f_type as u32)) {
        return None;
    }
    let device = stat(path).ok()?.st_dev;
    let device = format!("{}:{}", major(device), minor(device));
    let mounts = std::fs::read("/proc/self/mountinfo").ok()?;
    let mounts = String::from_utf8_lossy(&mounts);
    let mount = mounts.lines().find(|line| line.split(' ').nth(2) == Some(&device))?;
    // gVisor shows a container's own disk as 9p, with this option, and keeps the locks itself.
    let (_, source) = mount.split_once(" - ").filter(|_| !mount.contains("rfdno="))?;
    source.split(' ').next().map(str::to_owned)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn synced_folders_are_known_by_name() {
        for (path, service) in [
            ("/Users/a/Library/Mobile Documents/com~apple~CloudDocs/state", Some("iCloud")),
            ("/Users/a/Library/CloudStorage/OneDrive-個人用/state", Some("OneDrive")),
            ("/home/a/Dropbox (Work)/state", Some("Dropbox")),
            ("/home/a/DropboxTools/state", None),
        ] {
            assert_eq!(sync_service(Path::new(path)), service, "{path}");
        }
    }

    #[test]
    fn a_link_into_a_synced_folder_is_seen_through() {
        let dir = tempfile::tempdir().unwrap();
        std::fs::create_dir(dir.path().join("Dropbox")).unwrap();
        std::os::unix::fs::symlink("Dropbox", dir.path().join("link")).unwrap();
        assert_eq!(kind(&dir.path().join("link/not/yet")), Kind::Synced("Dropbox"));
        assert_eq!(kind(&dir.path().join("not/yet")), Kind::Local);
    }

    #[test]
    fn only_shared_file_systems_have_a_protocol() {
        let names = ["nfs4", "smbfs", "fuse.sshfs", "apfs", "fuse.gocryptfs"];
        assert_eq!(names.map(protocol), [Some("NFS"), Some("SMB"), Some("SSHFS"), None, None]);
    }
}
