//! Readers that can be cancelled, even while they wait on an idle pipe.

use std::io::{self, Cursor, ErrorKind, Read};
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel};
use std::time::Duration;

use ingestia_common::cancel::Stop;

use super::Stream;

/// How long a stop request can go unnoticed on an idle pipe.
const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// The capacity of a pipe, so that one read empties it.
const PIECE_BYTES: usize = 64 << 10;

/// Checks for a stop request before each read. That is enough for a file, whose reads never block for long.
pub struct StoppableReader<R>(pub R, pub Stop);

impl<R: Read> Read for StoppableReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.1.check().map_err(io::Error::other)?;
        self.0.read(buffer)
    }
}

/// A cancellable reader of a pipe. Opening and reading a pipe can block forever, so a background thread does both, and
/// is abandoned on a stop request.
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

/// Sends the input to the channel, until the input ends or the receiver is dropped.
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
            let next = self.pieces.recv_timeout(POLL_INTERVAL);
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
