//! The JSON object around a run record or a saved plan: a format version, a checksum and the content.

use std::collections::HashMap;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::{RawValue, to_raw_value};

/// One kind of stored file. Its checksum detects damage that leaves the JSON valid.
pub struct Envelope {
    /// The key that holds the content.
    pub key: &'static str,
    /// The format version that is written. Earlier ones are read too.
    pub version: u64,
    pub checksum: fn(&RawValue) -> String,
}

/// Why a file cannot be decoded.
pub enum DecodeError {
    /// It is not a JSON object.
    Syntax(serde_json::Error),
    /// It lacks the format version or the content.
    OtherKind,
    NewerVersion(u64),
    Checksum,
    Content(serde_json::Error),
}

impl Envelope {
    pub fn encode(&self, content: &impl Serialize) -> serde_json::Result<String> {
        let Self { key, version, checksum } = self;
        let content = to_raw_value(content)?;
        let checksum = checksum(&content);
        Ok(format!(r#"{{"format_version":{version},"checksum":"{checksum}","{key}":{content}}}"#))
    }

    pub fn decode<T: DeserializeOwned>(&self, bytes: &[u8]) -> Result<T, DecodeError> {
        let fields: HashMap<String, &RawValue> =
            serde_json::from_slice(bytes).map_err(DecodeError::Syntax)?;
        let text_of = |key: &str| fields.get(key).map_or("", |value| value.get());
        let content = match (text_of("format_version").parse(), fields.get(self.key)) {
            (Ok(version), _) if version > self.version => return Err(DecodeError::NewerVersion(version)),
            (Ok(1..), Some(content)) if content.get().starts_with('{') => content,
            _ => return Err(DecodeError::OtherKind),
        };
        if text_of("checksum") != format!("\"{}\"", (self.checksum)(content)) {
            return Err(DecodeError::Checksum);
        }
        serde_json::from_str(content.get()).map_err(DecodeError::Content)
    }
}
