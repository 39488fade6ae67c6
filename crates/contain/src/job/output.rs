//! Keeps the start and the end of a command's output, however much there is.

use std::collections::VecDeque;

use tokio::io::{AsyncRead, AsyncReadExt};

/// The start and the end of what a command has printed.
pub struct Output {
    half: usize,
    head: Vec<u8>,
    tail: VecDeque<u8>,
    dropped: usize,
}

impl Output {
    /// One that keeps so much.
    pub fn of_at_most(bytes: usize) -> Self {
        Self { half: bytes / 2, head: Vec::new(), tail: VecDeque::new(), dropped: 0 }
    }

    /// Reads to the end. Nothing is lost if this is cut short and called again.
    pub async fn read(&mut self, from: &mut (impl AsyncRead + Unpin)) {
        let mut chunk = vec![0; 64 << 10];
        while let Ok(length @ 1..) = from.read(&mut chunk).await {
            let (head, rest) = chunk[..length].split_at(length.min(self.half - self.head.len()));
            self.head.extend(head);
            self.tail.extend(rest);
            self.dropped += self.tail.drain(..self.tail.len().saturating_sub(self.half)).len();
        }
    }

    /// It is cut between lines where it can be, so that half a credential is not left unrecognised.
    pub fn into_text(mut self) -> String {
        if self.dropped > 0 {
            let is_break = |byte: &u8| *byte == b'\n';
            let kept = self.head.iter().rposition(is_break).map_or(self.head.len(), |at| at + 1);
            let broken = self.tail.iter().position(is_break).map_or(0, |at| at + 1);
            let broken = if broken == self.tail.len() { 0 } else { broken };
            self.dropped += self.head.drain(kept..).len() + self.tail.drain(..broken).len();
            self.head.extend(format!("[… {} bytes left out …]\n", self.dropped).bytes());
        }
        self.head.extend(self.tail);
        String::from_utf8_lossy(&self.head).into_owned()
    }
}
