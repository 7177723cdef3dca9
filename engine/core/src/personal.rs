//! Heuristics that detect personal data and secrets from a column's name.
//!
//! They are used to mark columns as sensitive in drafted dictionaries. A run never infers sensitivity from a name.

use crate::suggest::code;
use crate::types::DataType;

/// Each category with the terms that suggest it. A term's words are concatenated. A term that ends in `$` has other
/// meanings too, so it matches only at the end of a name.
const TERMS: [(&str, &str); 9] = [
    ("an email address", "email emails emailaddress mail$ mailaddress"),
    ("a phone number", "phone phones telephone cellphone mobilephone msisdn mobile$ cell$ tel$ fax$"),
    (
        "a person's name",
        "firstname lastname middlename givenname familyname maidenname fullname legalname surname forename \
         nickname fname lname username customername clientname contactname employeename membername patientname \
         personname holdername cardholder",
    ),
    ("a date or place of birth", "dob birthdate birthday birthdt birthyear birthplace ofbirth"),
    ("an address", "address addresses addr street ip$ ipaddress"),
    (
        "a person's official number",
        "ssn socialsecurity nationalid nationalinsurance socialinsurance taxid taxpayerid taxnumber passport \
         driverlicense driverslicense driverlicence driverslicence drivinglicence drivinglicense nhsnumber \
         medicalrecordnumber aadhaar",
    ),
    ("a bank account", "iban bankaccount accountnumber accountno"),
    ("a payment card", "cardnumber cardnum cardno creditcard debitcard ccnumber ccnum cvv cvc pan$"),
    (
        "a secret",
        "password passwords passwd pwd passphrase passcode pin$ secret credential credentials token accesstoken \
         authtoken refreshtoken apitoken apikey accesskey secretkey privatekey encryptionkey signingkey",
    ),
];

/// Prefixes that may be joined to a term, as in `CUSTOMEREMAIL`. Allowing any prefix would match `headphone`.
const PREFIXES: &str =
    "user customer cust client contact employee member patient person home work billing shipping primary";

/// Suffixes that may be joined to a term, as in `PHONENUMBER`. A term followed only by these words still counts as the
/// end of the name.
const SUFFIXES: &str = "number num nr no hash line";

/// Words that turn a later term into a flag or a statistic: `has_email`, `num_phones`.
const ABOUT_BEFORE: &str = "is has was can should allow allows use uses send show require requires num count total avg \
                            min max";

/// Words that turn an earlier term into metadata about the value: `email_count`, `address_id`, `password_changed_at`.
const ABOUT_AFTER: &str = "id ids uuid fk sk count cnt total length len size type kind format status state flag \
    verified confirmed valid validated enabled required allowed consent opt optin optout subscribed sent opened \
    clicked bounced changed updated created expires expired expiry expiration at on date time timestamp ts ttl \
    version provider domain brand model country template campaign subject policy strength attempts usage limit \
    rate score price cost fee duration calls";

/// Returns why a column of this name and type should be sensitive, as a clause for a YAML comment.
pub(crate) fn reason(name: &str, data_type: &DataType) -> Option<String> {
    let own = suggested(name, data_type).map(|what| format!("its name suggests {what}"));
    own.or_else(|| in_fields(data_type))
}

/// Returns the YAML comment to write above a column that is marked sensitive for `reason`.
pub(crate) fn comment(reason: &str) -> String {
    format!("Sensitive, as {reason}. If it is not, write `false`.")
}

fn in_fields(data_type: &DataType) -> Option<String> {
    match data_type {
        DataType::Array(inner) | DataType::Map(_, inner) => in_fields(inner),
        DataType::Struct(fields) => fields.iter().find_map(|(name, kind)| {
            let own = suggested(name, kind).map(|what| format!("its field {} suggests {what}", code(name)));
            own.or_else(|| in_fields(kind))
        }),
        _ => None,
    }
}

fn suggested(name: &str, data_type: &DataType) -> Option<&'static str> {
    // A boolean named `email` is a flag, not an address.
    let words = (*data_type != DataType::Boolean).then(|| words(name))?;
    let first_flag = words.iter().position(|word| is_in(ABOUT_BEFORE, word)).unwrap_or(words.len());
    let last_about = words.iter().rposition(|word| is_in(ABOUT_AFTER, word)).unwrap_or(0);
    let is_count = words.starts_with(&["number".to_owned(), "of".to_owned()]);
    let mut runs = (0..first_flag).flat_map(|start| {
        // No term spans more than five words, including a prefix and a suffix.
        (start.max(last_about)..words.len().min(start + 5)).map(move |end| (start, end + 1))
    });
    let meaning = |(start, end): (usize, usize)| {
        let run = words[start..end].concat();
        let is_last = words[end..].iter().all(|word| is_in(SUFFIXES, word));
        let is_match =
            |term: &str| matches_term(&run, term.trim_end_matches('$')) && (is_last || !term.ends_with('$'));
        TERMS.iter().find(|(_, terms)| terms.split_whitespace().any(is_match)).map(|(what, _)| *what)
    };
    runs.find_map(meaning).filter(|_| !is_count)
}

fn matches_term(run: &str, term: &str) -> bool {
    run.split_once(term).is_some_and(|(before, after)| {
        (before.is_empty() || is_in(PREFIXES, before)) && (after.is_empty() || is_in(SUFFIXES, after))
    })
}

fn is_in(list: &str, word: &str) -> bool {
    list.split_whitespace().any(|known| known == word)
}

/// Splits a name into lower-case words: `userAPIKey2` gives `user`, `api` and `key`.
fn words(name: &str) -> Vec<String> {
    let letters = Vec::from_iter(name.chars());
    let mut spaced = String::new();
    for (at, &letter) in letters.iter().enumerate() {
        let is_lower =
            |at: Option<usize>| at.and_then(|at| letters.get(at)).is_some_and(|c| c.is_lowercase());
        if letter.is_uppercase() && (is_lower(at.checked_sub(1)) || is_lower(Some(at + 1))) {
            spaced.push(' ');
        }
        spaced.push(if letter.is_alphabetic() { letter } else { ' ' });
    }
    spaced.split_whitespace().map(str::to_lowercase).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_counts_in_any_spelling_unless_it_is_only_about_the_value() {
        let personal = "email|E-Mail|EMAIL_ADDRESS|customerEmail|CUSTOMEREMAIL|email2|email_backup|contact.email|\
            Phone #|phoneNumber|PHONENUMBER|mobile|mobile_no|SSN|ssn_last4|userSSN|first_name|FirstName|c_last_name|\
            customer_name|dob|birth_date|dateOfBirth|Date of Birth|billing_address_line1|ADDRESSLINE1|ip_address|\
            client_ip|IBAN|card_number|creditCardNo|tax_id|national_id_number|driver's license|password|\
            password_hash|password_reset_token|accessToken|api_key|userAPIKey|aws_secret_access_key|client_secret";
        let harmless = "|_|id|name|product_name|file_name|email_count|emailCount|is_phone_verified|hasEmail|\
            user_has_password|email_verified_at|phone_type|address_id|number_of_emails|num_phones|headphone|\
            microphone|tokens|input_tokens|token_count|tokenizer|password_changed_at|api_key_id|key|card_type|\
            credit_card_brand|mobile_app|cell_value|secretary|birth_rate|company|shipping|zip|tailnum|lesson";
        for (names, is_marked) in [(personal, true), (harmless, false)] {
            for name in names.split('|') {
                assert_eq!(reason(name, &DataType::String).is_some(), is_marked, "{name}");
            }
        }
    }

    #[test]
    fn a_type_can_speak_for_or_against_it() {
        let reason = |name, kind: &str| reason(name, &kind.parse().unwrap());
        assert_eq!(reason("email", "boolean"), None);
        assert_eq!(reason("notify", "struct<email: boolean>"), None);
        let nested = reason("people", "array<struct<n: int, at: struct<phone: string>>>");
        assert_eq!(nested.unwrap(), "its field `phone` suggests a phone number");
    }
}
