//! Splits PTX into tokens, and steps through them.

use super::{Error, Literal, Result};
use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Token<'a> {
    Word(&'a str),
    /// A directive or modifier, without its dot.
    Dot(&'a str),
    Number(&'a str),
    Text(&'a str),
    Mark(char),
    End,
}

type MakeToken<'a> = fn(&'a str) -> Token<'a>;

impl fmt::Display for Token<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Word(text) | Self::Number(text) => write!(f, "`{text}`"),
            Self::Dot(name) => write!(f, "`.{name}`"),
            Self::Text(text) => write!(f, "\"{text}\""),
            Self::Mark(mark) => write!(f, "`{}`", mark.escape_default()),
            Self::End => f.write_str("the end of the text"),
        }
    }
}

/// The length of the name at the start of `text`, given that its first byte belongs to it.
fn name_length(text: &[u8]) -> usize {
    let mut end = 1;
    loop {
        match text[end..] {
            [b':', b':', ..] => end += 2,
            [byte, ..] if byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$') => end += 1,
            _ => return end,
        }
    }
}

fn number_length(text: &[u8]) -> usize {
    let decimal = !matches!(text, [b'0', b'x' | b'X' | b'f' | b'F' | b'd' | b'D', ..]);
    let continues = |pair: &&[u8]| match pair {
        [b'e' | b'E', b'+' | b'-'] => decimal,
        _ => pair[1].is_ascii_alphanumeric() || pair[1] == b'.',
    };
    1 + text.windows(2).take_while(continues).count()
}

fn literal(text: &str) -> Option<Literal> {
    let integer = |digits: &str, radix| {
        u64::from_str_radix(digits.trim_end_matches('U'), radix).ok().map(Literal::Integer)
    };
    match text.split_at_checked(2).unwrap_or(("", "")) {
        ("0x" | "0X", digits) => integer(digits, 16),
        ("0b" | "0B", digits) => integer(digits, 2),
        ("0f" | "0F", digits) => u32::from_str_radix(digits, 16).ok().map(Literal::F32),
        ("0d" | "0D", digits) => u64::from_str_radix(digits, 16).ok().map(Literal::F64),
        _ if text.contains(['.', 'e', 'E']) => {
            text.parse().ok().map(f64::to_bits).map(Literal::F64)
        }
        _ => integer(text, if text.starts_with('0') { 8 } else { 10 }),
    }
}

/// A position in the tokens of a text.
pub(super) struct Tokens<'a> {
    tokens: Vec<(Token<'a>, u32)>,
    next: usize,
}

impl<'a> Tokens<'a> {
    pub(super) fn new(text: &'a str) -> Result<Self> {
        let mut tokens = Vec::new();
        let mut line = 1u32;
        let mut rest = text.trim_start_matches('\u{feff}');
        while let Some(first) = rest.chars().next() {
            let bytes = rest.as_bytes();
            let through = |skip: usize, close: &str| match rest[skip..].find(close) {
                Some(at) => Ok(skip + at + close.len()),
                None => Err(Error::new(line, format!("`{}` is never closed", &rest[..skip]))),
            };
            let (length, token): (usize, Option<MakeToken<'a>>) = match first {
                '/' if rest.starts_with("//") => (rest.find('\n').unwrap_or(rest.len()), None),
                '/' if rest.starts_with("/*") => (through(2, "*/")?, None),
                '"' => (through(1, "\"")?, Some(|text| Token::Text(text.trim_matches('"')))),
                '.' => (name_length(bytes), Some(|text| Token::Dot(&text[1..]))),
                '0'..='9' => (number_length(bytes), Some(Token::Number)),
                'a'..='z' | 'A'..='Z' | '_' | '$' | '%' => (name_length(bytes), Some(Token::Word)),
                _ => {
                    if !first.is_whitespace() {
                        tokens.push((Token::Mark(first), line));
                    }
                    (first.len_utf8(), None)
                }
            };
            tokens.extend(token.map(|token| (token(&rest[..length]), line)));
            let breaks = bytes[..length].iter().filter(|&&byte| byte == b'\n').count();
            line = line.saturating_add(breaks as u32);
            rest = &rest[length..];
        }
        tokens.push((Token::End, line));
        Ok(Self { tokens, next: 0 })
    }

    pub(super) fn peek(&self) -> Token<'a> {
        self.tokens[self.next].0
    }

    pub(super) fn line(&self) -> u32 {
        self.tokens[self.next].1
    }

    pub(super) fn advance(&mut self) -> Token<'a> {
        let token = self.peek();
        self.next += usize::from(token != Token::End);
        token
    }

    pub(super) fn eat(&mut self, token: Token<'_>) -> bool {
        let found = self.peek() == token;
        if found {
            self.advance();
        }
        found
    }

    pub(super) fn eat_mark(&mut self, mark: char) -> bool {
        self.eat(Token::Mark(mark))
    }

    pub(super) fn eat_dot(&mut self) -> Option<&'a str> {
        let Token::Dot(name) = self.peek() else { return None };
        self.advance();
        Some(name)
    }

    pub(super) fn expected<T>(&self, what: &str) -> Result<T> {
        Err(Error::new(self.line(), format!("expected {what}, found {}", self.peek())))
    }

    pub(super) fn mark(&mut self, mark: char) -> Result<()> {
        if self.eat_mark(mark) { Ok(()) } else { self.expected(&format!("`{mark}`")) }
    }

    /// Consumes the next token if `read` recognises it. Otherwise fails, saying that `what` was
    /// expected.
    pub(super) fn take<T>(
        &mut self,
        what: &str,
        read: impl FnOnce(Token<'a>) -> Option<T>,
    ) -> Result<T> {
        let Some(value) = read(self.peek()) else { return self.expected(what) };
        self.advance();
        Ok(value)
    }

    pub(super) fn word(&mut self) -> Result<&'a str> {
        self.take("a name", |token| if let Token::Word(word) = token { Some(word) } else { None })
    }

    pub(super) fn literal(&mut self) -> Result<Literal> {
        let negative = self.eat_mark('-');
        let value = self.take("a number", |token| match token {
            Token::Number(text) => literal(text),
            _ => None,
        })?;
        Ok(match value {
            Literal::Integer(n) if negative => Literal::Integer(n.wrapping_neg()),
            Literal::F32(bits) if negative => Literal::F32(bits ^ (1 << 31)),
            Literal::F64(bits) if negative => Literal::F64(bits ^ (1 << 63)),
            _ => value,
        })
    }

    pub(super) fn count(&mut self) -> Result<u32> {
        self.take("a count below 2^32", |token| match token {
            Token::Number(text) => match literal(text)? {
                Literal::Integer(n) => n.try_into().ok(),
                _ => None,
            },
            _ => None,
        })
    }

    /// Reads the `+8`, `+-8` or `-8` that may follow a name.
    pub(super) fn offset(&mut self) -> Result<i64> {
        if !self.eat_mark('+') && self.peek() != Token::Mark('-') {
            return Ok(0);
        }
        match self.literal()? {
            Literal::Integer(n) => Ok(n as i64),
            _ => Err(Error::new(self.line(), "an offset must be an integer")),
        }
    }

    /// Reads items separated by commas, and the mark that closes them.
    pub(super) fn list<T>(
        &mut self,
        close: char,
        mut item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat_mark(close) {
            if !items.is_empty() && !self.eat_mark(',') {
                return self.expected(&format!("`,` or `{close}`"));
            }
            items.push(item(self)?);
        }
        Ok(items)
    }

    pub(super) fn skip_through(&mut self, mark: char) -> Result<()> {
        while self.peek() != Token::Mark(mark) && self.advance() != Token::End {}
        self.mark(mark)
    }

    /// Skips what is left of line `line`.
    pub(super) fn skip_line(&mut self, line: u32) {
        while self.line() == line && self.advance() != Token::End {}
    }
}
