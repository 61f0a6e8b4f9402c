//! A small file cannot stand for a huge one, and a huge one is refused with its cause.

use super::{PROGRAM, plist, time, write_timer};
use crate::sandbox::Sandbox;

/// A binary plist of these objects, each of which starts within its first 256 bytes.
fn binary_plist(objects: &[Vec<u8>]) -> Vec<u8> {
    let (mut bytes, mut offsets) = (b"bplist00".to_vec(), Vec::new());
    for object in objects {
        offsets.push(u8::try_from(bytes.len()).unwrap());
        bytes.extend(object);
    }
    let counts = [objects.len(), 0, bytes.len()].map(|count| (count as u64).to_be_bytes());
    [bytes, offsets, vec![0, 0, 0, 0, 0, 0, 1, 1], counts.concat()].concat()
}

#[test]
fn a_file_that_would_take_all_memory_is_refused() {
    let doubling = (1..=40).map(|next| vec![0xa2, next, next]).chain([vec![0x09]]);
    let long_string = [vec![0x5f, 0x11, 0xff, 0xff], vec![b'a'; 0xffff]].concat();
    let many_uses = [vec![0xaf, 0x10, 200], vec![1; 200]].concat();
    let with = |keys: String| plist("job", &format!("{PROGRAM}{keys}")).into_bytes();
    let nested = format!("<key>A</key>{}{}", "<array>".repeat(9999), "</array>".repeat(9999));
    let times = time("Minute=1").repeat(10_081);
    let sandbox = Sandbox::new();
    for (name, bytes, words) in [
        ("a.plist", binary_plist(&doubling.collect::<Vec<_>>()), "shared parts"),
        ("a.plist", binary_plist(&[many_uses, long_string]), "shared parts"),
        ("a.plist", binary_plist(&[vec![0xa1, 0]]), "holds itself"),
        ("a.plist", with(nested), "nested too deeply"),
        ("a.plist", with("<key>A</key><string>&lol;</string>".into()), "a.plist:4"),
        (
            "a.plist",
            with(format!("<key>StartCalendarInterval</key><array>{times}</array>")),
            "10,080",
        ),
        ("a.timer", format!("[Timer]\n{}", "OnCalendar=daily\n".repeat(10_081)).into(), "10,080"),
        (
            "a.timer",
            format!("[Timer]\nUnit={}", "a \\\n".repeat(9) + &"a".repeat(1 << 20)).into(),
            "1 MiB",
        ),
        ("jobs", format!("0 3 * * * a\n{}", "x\n".repeat(250_000)).into(), "250,000 lines"),
    ] {
        sandbox.write(name, bytes);
        for command in ["audit", "import", "spread"] {
            sandbox.run(&format!("{command} {name}")).expect(2).says(words);
        }
    }
}

#[test]
fn what_only_looks_like_an_entity_is_read() {
    let keys = "<!-- &a; --><key>Comment</key><string><![CDATA[&b;]]>&#38;&amp;c;</string>\
                <key>StartInterval</key><integer>60</integer>";
    let sandbox = Sandbox::new();
    sandbox.write("a.plist", plist("job", &format!("{PROGRAM}{keys}")));
    sandbox.run("import a.plist").expect(0).prints("# &b;&&c;\n");
}

#[test]
fn a_services_variables_and_specifiers_cannot_multiply_it() {
    let sandbox = Sandbox::new();
    let service = format!("Environment=A={}\nExecStart=a{}", "a".repeat(500), " $A".repeat(10_000));
    write_timer(&sandbox, "job", "OnCalendar=daily", &service);
    assert!(sandbox.run("import job.timer").expect(0).stdout.len() < 200_000);
    let name = "n".repeat(200);
    write_timer(
        &sandbox,
        &name,
        "OnCalendar=daily",
        &format!("ExecStart=a{}", " %n".repeat(10_000)),
    );
    sandbox.run(&format!("import {name}.timer")).expect(0).says("more than 1 MiB");
}

#[test]
fn too_many_starts_to_count_are_refused_before_counting() {
    let sandbox = Sandbox::new();
    let lines: Vec<String> = (0..20).map(|n| format!("0-59,{n} * * * * a\n")).collect();
    sandbox.write("jobs", lines.concat());
    sandbox.run("audit jobs --days 3660").expect(2).says("fewer --days");
}
