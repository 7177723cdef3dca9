//! Reads that end when a stop is asked for, even while a pipe has nothing to give.

use std::io::{self, Cursor, ErrorKind, Read};
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel};
use std::time::Duration;

use ingestia_common::cancel::Stop;

use super::Stream;

/// How long a stop can go unnoticed on a silent pipe.
const PATIENCE: Duration = Duration::from_millis(50);

/// What a pipe holds, so that one read empties it.
const PIECE_BYTES: usize = 64 << 10;

/// For a file, whose reads never wait long.
pub struct Stoppable<R>(pub R, pub Stop);

impl<R: Read> Read for Stoppable<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.1.check().map_err(io::Error::other)?;
        self.0.read(buffer)
    }
}

/// Opening and reading a pipe can block for ever, so a thread does both, and is left behind at a stop.
pub struct Pipe {
    pieces: Receiver<io::Result<Vec<u8>>>,
    piece: Cursor<Vec<u8>>,
    stop: Stop,
}

impl Pipe {
    pub fn open(open: impl FnOnce() -> io::Result<Stream> + Send + 'static, stop: Stop) -> io::Result<Self> {
        let (sender, pieces) = sync_channel(4);
        std::thread::Builder::new().spawn(move || {
            if let Err(error) = open().and_then(|input| forward(input, &sender)) {
                _ = sender.send(Err(error));
            }
        })?;
        Ok(Self { pieces, piece: Cursor::default(), stop })
    }
}

/// Until the input ends, or nobody listens any more.
fn forward(mut input: Stream, sender: &SyncSender<io::Result<Vec<u8>>>) -> io::Result<()> {
    let mut buffer = vec![0; PIECE_BYTES];
    loop {
        match input.read(&mut buffer) {
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
            Ok(count) if count > 0 && sender.send(Ok(buffer[..count].to_vec())).is_ok() => {}
            Ok(_) => return Ok(()),
        }
    }
}

impl Read for Pipe {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.piece.position() == self.piece.get_ref().len() as u64 {
            let next = self.pieces.recv_timeout(PATIENCE);
            self.stop.check().map_err(io::Error::other)?;
            match next {
                Ok(piece) => self.piece = Cursor::new(piece?),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return Ok(0),
            }
        }
        self.piece.read(buffer)
    }
}
