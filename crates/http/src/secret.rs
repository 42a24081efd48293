//! A string that cannot be printed, and the removal of such strings from what a server sends back.

use std::fmt;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bstr::ByteSlice;
use percent_encoding::percent_decode_str;
use serde::{Deserialize, Deserializer, Serializer};
use url::form_urlencoded::byte_serialize;

use crate::Url;

/// A shorter secret is not removed from messages, where it would match parts of ordinary words.
const MIN_MESSAGE_SECRET_BYTES: usize = 4;
/// A shorter secret is not removed from bodies, where it could be a word of the content or a JSON key.
const MIN_BODY_SECRET_BYTES: usize = 12;

/// A token, a key, a password, or a URL that may contain one.
///
/// It implements neither `Display` nor `Serialize`, and its `Debug` shows nothing of it. [`Secret::expose`] is the
/// only way to the text.
///
/// ```compile_fail
/// println!("{}", quiver_http::Secret::from("key"));
/// ```
///
/// ```compile_fail
/// fn require_serialize(_: impl serde::Serialize) {}
/// require_serialize(quiver_http::Secret::from("key"));
/// ```
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Secret(String);

impl Secret {
    /// Returns the text, for sending it to the server that it is for.
    pub fn expose(&self) -> &str {
        &self.0
    }

    /// Returns the secret without surrounding white space, or `None` if nothing else is left.
    pub fn trim_to_nonempty(&self) -> Option<Secret> {
        let trimmed = self.0.trim();
        (!trimmed.is_empty()).then(|| trimmed.into())
    }

    /// Returns the value of an `Authorization` header for HTTP's Basic scheme.
    pub fn encode_basic_login(username: &str, password: &Secret) -> Secret {
        Secret(format!("Basic {}", BASE64_STANDARD.encode(format!("{username}:{}", password.0))))
    }

    /// Returns the value of an `Authorization` header that has this secret as its bearer token.
    pub fn to_bearer(&self) -> Secret {
        Secret(format!("Bearer {}", self.0))
    }
}

impl<T: Into<String>> From<T> for Secret {
    fn from(text: T) -> Secret {
        Secret(text.into())
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("[secret]")
    }
}

impl<'de> Deserialize<'de> for Secret {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Secret, D::Error> {
        // serde's own error quotes a value of the wrong type.
        String::deserialize(deserializer).map(Secret).map_err(|_| serde::de::Error::custom("expected a string"))
    }
}

/// Serializes a field as null. A struct that holds a [`Secret`] needs this, or `skip`, to derive `Serialize`.
pub fn serialize_as_null<T, S: Serializer>(_: &T, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_none()
}

/// Removes a request's credentials from its response, since a server may quote the request.
pub struct Redactor {
    /// Each encoding of each credential, longest first.
    needles: Vec<Secret>,
    placeholder: &'static str,
}

impl Redactor {
    /// Creates a redactor that replaces each credential with `placeholder`.
    pub fn new(placeholder: &'static str) -> Redactor {
        Redactor { needles: Vec::new(), placeholder }
    }

    /// Adds a token, or the result of [`Secret::encode_basic_login`].
    pub fn add_credential(&mut self, credential: &Secret) {
        let token = credential.0.rsplit(' ').next().unwrap_or_default();
        self.add_encodings(token.trim_end_matches('='));
        if credential.0.starts_with("Basic ")
            && let Ok(login) = BASE64_STANDARD.decode(token)
            && let Some((username, password)) = login.to_str_lossy().split_once(':')
        {
            // A token is often given as the user name, with no password.
            self.add_encodings(if password.is_empty() { username } else { password });
        }
    }

    /// Adds the login of `url`, and each query value that may be a credential, judged by its name or its form.
    pub fn add_url(&mut self, url: &Secret) {
        let Ok(url) = Url::parse(&url.0) else { return };
        let password = url.password().unwrap_or_default();
        if !url.username().is_empty() || !password.is_empty() {
            self.add_credential(&Secret::encode_basic_login(url.username(), &password.into()));
            let decode = |text| percent_decode_str(text).decode_utf8_lossy();
            self.add_credential(&Secret::encode_basic_login(&decode(url.username()), &decode(password).into()));
        }
        for (name, value) in url.query_pairs() {
            if is_credential_name(&name) || !is_plain_words(&value) {
                self.add_encodings(&value);
            }
        }
    }

    /// Returns `message` without the credentials.
    pub fn redact_message(&self, message: &str) -> String {
        let mut bytes = message.as_bytes().to_vec();
        self.replace_needles(&mut bytes, MIN_MESSAGE_SECRET_BYTES);
        String::from_utf8_lossy(&bytes).into_owned()
    }

    /// Removes the credentials from `body`. Call it before parsing, since a truncated credential is not recognized.
    pub fn redact_body(&self, body: &mut Vec<u8>) {
        self.replace_needles(body, MIN_BODY_SECRET_BYTES);
    }

    fn add_encodings(&mut self, text: &str) {
        let encodings = [text.to_owned(), text.replace('/', r"\/"), byte_serialize(text.as_bytes()).collect()];
        for encoding in encodings.map(Secret) {
            if !self.needles.contains(&encoding) {
                self.needles.push(encoding);
            }
        }
        self.needles.sort_by_key(|needle| std::cmp::Reverse(needle.0.len()));
    }

    fn replace_needles(&self, bytes: &mut Vec<u8>, min_length: usize) {
        for Secret(needle) in &self.needles {
            if needle.len() >= min_length && bytes.contains_str(needle) {
                *bytes = bytes.replace(needle, self.placeholder);
            }
        }
    }
}

fn is_credential_name(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    ["auth", "code", "cred", "key", "pass", "pwd", "secret", "session", "sig", "token"]
        .iter()
        .any(|part| name.contains(part))
}

/// Returns whether `value` has only words and short numbers, as `stackoverflow,wikipedia` and `2025-04-01-preview` do.
fn is_plain_words(value: &str) -> bool {
    const MAX_WORD_CHARACTERS: usize = 20;
    const MAX_NUMBER_DIGITS: usize = 4;
    value.split(|c: char| !c.is_alphanumeric()).all(|part| {
        let is_word = part.chars().all(char::is_alphabetic) && !part.chars().skip(1).any(char::is_uppercase);
        let is_number = part.bytes().all(|byte| byte.is_ascii_digit());
        is_word && part.chars().count() <= MAX_WORD_CHARACTERS
            || is_number && part.len() <= MAX_NUMBER_DIGITS
            || part.len() <= 2
    })
}
