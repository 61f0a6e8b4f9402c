//! Turning the bytes of a user's file into text.

use std::borrow::Cow;

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8};

use crate::model::input::InputError;

/// The encoding that a byte-order mark names, or else chardetng's guess. `bytes` may be only the
/// start of a file.
pub fn detect_encoding(bytes: &[u8]) -> &'static Encoding {
    if let Some((encoding, _)) = Encoding::for_bom(bytes) {
        return encoding;
    }
    // The detector gives the same answer, but only after scoring every other encoding.
    if str::from_utf8(bytes).is_ok() {
        return UTF_8;
    }
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(bytes, false);
    // Without this hint, a short file in Shift_JIS can be taken for a European one.
    detector.guess(Some(b"jp"), Utf8Detection::Allow)
}

/// The text without its byte-order mark, and with every line ended by `\n`. Also says whether any
/// bytes were invalid, and were replaced with U+FFFD.
pub fn decode_lossy(bytes: &[u8]) -> (Cow<'_, str>, bool) {
    let (text, malformed) = detect_encoding(bytes).decode_with_bom_removal(bytes);
    match text.contains('\r') {
        true => (text.replace("\r\n", "\n").replace('\r', "\n").into(), malformed),
        false => (text, malformed),
    }
}

/// Refuses a file with a NUL in either of its first two bytes. Any later error about
/// its contents would hide the cause.
pub fn refuse_binary(bytes: &[u8]) -> Result<(), InputError> {
    match bytes.iter().take(2).any(|byte| *byte == 0) {
        true => Err(InputError::new("this is not text, or is UTF-16 without a byte-order mark")
            .with_hint("save the file as UTF-8")),
        false => Ok(()),
    }
}

/// As [`decode_lossy`], but invalid bytes are an error.
pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, InputError> {
    refuse_binary(bytes)?;
    let (text, malformed) = decode_lossy(bytes);
    if malformed {
        let line = 1 + text.lines().take_while(|line| !line.contains('\u{fffd}')).count();
        let message = format!("line {line} is not valid {}", detect_encoding(bytes).name());
        return Err(InputError::new(message).with_hint("save the file as UTF-8"));
    }
    Ok(text)
}

#[cfg(test)]
mod tests {
    use encoding_rs::{EUC_JP, SHIFT_JIS, WINDOWS_1252};

    use super::*;

    #[test]
    fn every_way_of_saving_reads_the_same() {
        let clean = "name = \"記事生成\"\nat = 1\n";
        let windows = clean.replace('\n', "\r\n");
        let marked = format!("\u{feff}{windows}");
        for bytes in [
            SHIFT_JIS.encode(&windows).0.into_owned(),
            EUC_JP.encode(clean).0.into_owned(),
            marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            marked.into_bytes(),
            clean.replace('\n', "\r").into_bytes(),
        ] {
            assert_eq!(decode(&bytes).unwrap(), clean);
        }
    }

    #[test]
    fn one_word_is_enough_to_detect_shift_jis() {
        for word in ["表", "鍵", "あ", "①", "髙橋", "～", "２０", "ﾃｽﾄ", "ﾌﾞﾛｸﾞ", "ﾒｰﾙ", "ﾊﾞｯｸｱｯﾌﾟ"]
        {
            let line = format!("name = \"{word}\"\n");
            assert_eq!(decode(&SHIFT_JIS.encode(&line).0).unwrap(), line);
        }
    }

    #[test]
    fn western_text_is_read() {
        let line = "# résumé du café\n";
        assert_eq!(decode(&WINDOWS_1252.encode(line).0).unwrap(), line);
    }

    #[test]
    fn utf_16_without_a_mark_is_refused_with_its_cause() {
        for bytes in [b"a\0=\0", b"\0a\0="] {
            assert!(decode(bytes).unwrap_err().message.contains("UTF-16 without"));
        }
    }

    #[test]
    fn invalid_bytes_name_their_line() {
        let error = decode(b"\xef\xbb\xbfa\nb\n\xff\xff\n").unwrap_err();
        assert_eq!(error.message, "line 3 is not valid UTF-8");
    }
}
