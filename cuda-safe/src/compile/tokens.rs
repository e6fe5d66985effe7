//! C++ as the preprocessor reads it: lines of tokens, with no comments and no line splices.

use std::borrow::Cow;
use std::fmt::Write;
use std::ops::Range;

/// A backslash at the end of a line joins it to the next, even in the middle of a word.
const SPLICE: &str = "\\\n";

/// A word, a number, a literal, a header's name with its delimiters, or punctuation.
#[derive(Clone, Copy, Debug)]
pub(super) struct Token<'a> {
    pub(super) text: &'a str,
    /// Its offset in [`Text::joined`].
    pub(super) start: usize,
}

impl Token<'_> {
    pub(super) fn end(self) -> usize {
        self.start + self.text.len()
    }

    pub(super) fn is_word(self) -> bool {
        self.text.bytes().all(is_in_word) && !self.text.as_bytes()[0].is_ascii_digit()
    }

    pub(super) fn is_hash(self) -> bool {
        matches!(self.text, "#" | "%:")
    }
}

/// A range of [`Text::joined`], and what takes its place.
pub(super) type Edit = (Range<usize>, String);

/// One file's text, whose lines end in LF.
pub(super) struct Text<'a> {
    original: &'a str,
    /// The text without the splices.
    pub(super) joined: Cow<'a, str>,
    /// The offsets in `joined` at which a splice was removed.
    splices: Vec<usize>,
}

impl<'a> Text<'a> {
    pub(super) fn new(original: &'a str) -> Self {
        let backslashes = original.match_indices('\\').map(|found| found.0);
        let splices = backslashes.filter(|&at| original[at..].starts_with(SPLICE));
        let splices: Vec<_> =
            splices.enumerate().map(|(earlier, at)| at - earlier * SPLICE.len()).collect();
        let joined =
            if splices.is_empty() { original.into() } else { original.replace(SPLICE, "").into() };
        Self { original, joined, splices }
    }

    /// The logical lines that have tokens. A block comment does not end a line, even if it spans
    /// several.
    pub(super) fn lines(&self) -> impl Iterator<Item = Vec<Token<'_>>> {
        let (text, mut at) = (&*self.joined, 0);
        std::iter::from_fn(move || {
            let mut line = Vec::new();
            loop {
                at += match &text.as_bytes()[at..] {
                    [] => return (!line.is_empty()).then_some(line),
                    [b'\n', ..] if !line.is_empty() => return Some(line),
                    [b' ' | b'\t'..=b'\r', ..] => 1,
                    [b'/', b'/', ..] => first_line(&text[at..]).len(),
                    [b'/', b'*', ..] => {
                        text[at + 2..].find("*/").map_or(text.len() - at, |inside| inside + 4)
                    }
                    _ => {
                        let len = token_len(&text[at..], &line);
                        line.push(Token { text: &text[at..at + len], start: at });
                        len
                    }
                };
            }
        })
    }

    /// Whether the text's lines and directives depend on the compiler's version or options.
    pub(super) fn is_ambiguous(&self) -> bool {
        let has_trigraph = self.joined.contains("??=") || self.joined.contains("??/");
        let has_loose_splice = self.original.match_indices('\\').any(|(at, _)| {
            let after = &self.original[at + 1..];
            after.starts_with([' ', '\t']) && first_line(after).trim().is_empty()
        });
        has_trigraph || has_loose_splice
    }

    pub(super) fn has_splice_in(&self, token: Token<'_>) -> bool {
        self.splices_before(token.start + 1) != self.splices_before(token.end())
    }

    fn splices_before(&self, offset: usize) -> usize {
        self.splices.partition_point(|&splice| splice < offset)
    }

    /// The original text after `edits`, which must not overlap. All other text keeps its line
    /// number.
    pub(super) fn edited(&self, mut edits: Vec<Edit>) -> String {
        edits.sort_by_key(|edit| edit.0.start);
        let in_original = |offset| offset + self.splices_before(offset) * SPLICE.len();
        let (mut edited, mut copied) = (String::new(), 0);
        for (range, replacement) in edits {
            let (start, end) = (in_original(range.start), in_original(range.end));
            let splices = SPLICE.repeat(self.original[start..end].matches('\n').count());
            let _ = write!(edited, "{}{splices}{replacement}", &self.original[copied..start]);
            copied = end;
        }
        edited + &self.original[copied..]
    }
}

/// The name and the operands of the directive on `line`, if it is one.
pub(super) fn directive<'l, 'a>(line: &'l [Token<'a>]) -> Option<(&'a str, &'l [Token<'a>])> {
    match line {
        [hash, name, operands @ ..] if hash.is_hash() => Some((name.text, operands)),
        _ => None,
    }
}

/// The tokens outside directives, each with the number of braces that are open round it.
pub(super) fn code<'a>(lines: &[Vec<Token<'a>>]) -> Vec<(Token<'a>, usize)> {
    let mut open = 0usize;
    let with_depth = |&token: &Token<'a>| {
        open = open.saturating_sub(usize::from(token.text == "}"));
        let depth = open;
        open += usize::from(token.text == "{");
        (token, depth)
    };
    lines.iter().filter(|line| !line[0].is_hash()).flatten().map(with_depth).collect()
}

fn is_in_word(byte: u8) -> bool {
    matches!(byte, b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'_' | b'$' | 0x80..)
}

fn first_line(text: &str) -> &str {
    text.split_once('\n').map_or(text, |split| split.0)
}

/// The length of the token that `text` starts with. `before` is the earlier tokens on its line.
fn token_len(text: &str, before: &[Token<'_>]) -> usize {
    // A header's name has no escapes and no comments.
    let names_header = || match before {
        [hash, name] if hash.is_hash() => name.text.starts_with("include"),
        [.., test, open] => open.text == "(" && test.text.starts_with("__has_include"),
        _ => false,
    };
    let bytes = text.as_bytes();
    match bytes {
        [open @ (b'<' | b'"'), ..] if names_header() => {
            let close = if *open == b'<' { '>' } else { '"' };
            first_line(&text[1..]).find(close).map_or(1, |inside| inside + 2)
        }
        [b'"' | b'\'', ..] => literal_len(bytes),
        [b':' | b'%', b':', ..] => 2,
        [first, ..] if is_in_word(*first) => {
            // A number may have separators, as in 1'000.
            let is_number = first.is_ascii_digit();
            let mut len = 1;
            loop {
                len += match bytes[len..] {
                    [next, ..] if is_in_word(next) || (is_number && next == b'.') => 1,
                    [b'\'', next, ..] if is_number && is_in_word(next) => 2,
                    _ => break,
                };
            }
            let is_raw = matches!(&text[..len], "R" | "LR" | "uR" | "UR" | "u8R");
            len + is_raw.then(|| raw_string_len(&text[len..])).flatten().unwrap_or(0)
        }
        _ => 1,
    }
}

/// The length of a string or character literal. An unclosed literal, such as an apostrophe under
/// `#if 0`, ends with its line.
fn literal_len(bytes: &[u8]) -> usize {
    let mut len = 1;
    loop {
        len += match bytes[len..] {
            [] | [b'\n', ..] => return len,
            [next, ..] if next == bytes[0] => return len + 1,
            [b'\\', next, ..] if next != b'\n' => 2,
            _ => 1,
        };
    }
}

/// The length of the `"delimiter(…)delimiter"` that `text` starts with.
fn raw_string_len(text: &str) -> Option<usize> {
    let (delimiter, _) = first_line(text.strip_prefix('"')?).split_once('(')?;
    let end = format!("){delimiter}\"");
    Some(text.find(&end).map_or(text.len(), |at| at + end.len()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lines(text: &str) -> Vec<String> {
        let joined =
            |line: Vec<Token<'_>>| line.iter().map(|t| t.text).collect::<Vec<_>>().join("|");
        Text::new(text).lines().map(joined).collect()
    }

    #[test]
    fn comments_and_splices_are_no_tokens() {
        assert_eq!(
            lines("/* a\n*/ # /*\n*/ inc\\\nlude <a//b.h> // c \\\nd\ne"),
            ["#|include|<a//b.h>", "e"]
        );
    }

    #[test]
    fn literals_hide_what_is_in_them() {
        let text = "\"/*\\\"\" '\"' 1'0 R\"x(\n)\"/*)x\" a::b\ndon't /*\né";
        assert_eq!(lines(text), ["\"/*\\\"\"|'\"'|1'0|R\"x(\n)\"/*)x\"|a|::|b", "don|'t /*", "é"]);
    }

    #[test]
    fn an_edit_moves_nothing_to_another_line() {
        let text = Text::new("a\\\n b\\\nb c");
        assert_eq!(text.edited(vec![(2..4, "x".into())]), "a\\\n \\\nx c");
    }

    #[test]
    fn any_text_is_cut_into_tokens() {
        let pieces =
            ["\\", "\n", "\"", "'", "R", "(", ")", "/", "*", "é", "1", "#include", "<", ">"];
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let original: String = (0..12).map(|_| pieces[random.usize(..pieces.len())]).collect();
            let text = Text::new(&original);
            let edits = text.lines().flatten().map(|t| (t.start..t.end(), "x".into())).collect();
            assert_eq!(text.edited(edits).matches('\n').count(), original.matches('\n').count());
        }
    }
}
