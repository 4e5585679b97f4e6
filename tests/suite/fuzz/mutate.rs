//! Damaging a file at random.

use std::ops::Range;

use xinhuo::random::Stream;

/// What means something in at least one format.
const PIECES: &[&str] = &[
    "\n",
    "\r",
    "\n\n",
    "\t",
    " ",
    ",",
    ";",
    "\"",
    "'",
    "\\",
    "(",
    ")",
    "()",
    "[",
    "]",
    "{",
    "}",
    ":",
    "#",
    "=",
    "-",
    "_",
    ".",
    "/",
    "..",
    "\0",
    "\u{feff}",
    "\u{3000}",
    "\u{301}",
    "\u{fffd}",
    "😀",
    "İ",
    "好",
    "因为",
    "高兴",
    "，",
    "。",
    "null",
    "true",
    "[]",
    "{}",
    "\"\"",
    "\\ud800",
    "text",
    "label",
    "text_pair",
    "B-",
    "I-",
    "E-",
    "S-",
    "O",
    "[CLS]",
    "[UNK]",
    "##",
];
const NUMBERS: &[&str] = &[
    "0",
    "1",
    "2",
    "3",
    "7",
    "-1",
    "0.5",
    "1e39",
    "1e999",
    "nan",
    "255",
    "65536",
    "16777215",
    "4294967295",
    "4294967296",
    "9223372036854775807",
    "18446744073709551615",
    "18446744073709551616",
    "null",
    "1-2",
    "1.1",
];
/// Enough for deep nesting and long rows, and small enough for many cases a second.
const LONGEST: usize = 200_000;

pub fn mutate(bytes: &mut Vec<u8>, random: &mut Stream) {
    for _ in 0..1 << random.below(4) {
        let (range, replacement) = change(bytes, random);
        bytes.splice(range, replacement);
        bytes.truncate(LONGEST);
    }
    let text = String::from_utf8_lossy(bytes).into_owned();
    match random.below(40) {
        0 => *bytes = encoding_rs::GB18030.encode(&text).0.into(),
        1 => *bytes = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        _ => {}
    }
}

fn change(bytes: &[u8], random: &mut Stream) -> (Range<usize>, Vec<u8>) {
    let pick = |choices: &[&str], random: &mut Stream| choices[random.below(choices.len())].as_bytes().to_vec();
    // Most damage keeps characters whole, or few cases would get past the decoder.
    let place = |random: &mut Stream| {
        (random.below(bytes.len() + 1)..bytes.len()).find(|&at| bytes[at] & 0xc0 != 0x80).unwrap_or(bytes.len())
    };
    let run = |random: &mut Stream, is_inside: fn(&u8) -> bool| {
        let at = (place(random)..bytes.len()).find(|&at| is_inside(&bytes[at])).unwrap_or(bytes.len());
        let before = bytes[..at].iter().rev().take_while(|byte| is_inside(byte)).count();
        at - before..at + bytes[at..].iter().take_while(|byte| is_inside(byte)).count()
    };
    let word =
        |random: &mut Stream| run(random, |byte| byte.is_ascii_alphanumeric() || *byte > 127 || b"_-".contains(byte));
    let line = |random: &mut Stream| {
        let line = run(random, |byte| *byte != b'\n');
        line.start..bytes.len().min(line.end + 1)
    };
    let at = place(random);
    match random.below(32) {
        0 => (at..bytes.len().min(at + 1), vec![random.below(256) as u8]),
        1 => (random.below(bytes.len() + 1)..bytes.len(), vec![]),
        2 => (at..at, pick(PIECES, random).repeat(1 << random.below(15))),
        3 => {
            let end = (at + random.below(12)..bytes.len()).find(|&at| bytes[at] & 0xc0 != 0x80).unwrap_or(bytes.len());
            (at..at, bytes[at..end].repeat(1 << random.below(12)))
        }
        4 => (at..place(random).max(at), vec![]),
        5..=6 => (at..bytes.len().min(at + usize::from(bytes.get(at).is_some_and(u8::is_ascii))), vec![]),
        7..=11 => (at..at, pick(PIECES, random)),
        12..=14 => (word(random), pick(PIECES, random)),
        15..=18 => (word(random), bytes[word(random)].to_vec()),
        19..=22 => (run(random, u8::is_ascii_digit), pick(NUMBERS, random)),
        23..=25 => (run(random, u8::is_ascii_digit), random.below(30).to_string().into()),
        26..=28 => (line(random), vec![]),
        _ => {
            let start = line(random).start;
            (start..start, bytes[line(random)].to_vec())
        }
    }
}
