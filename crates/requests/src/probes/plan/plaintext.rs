//! Where TLS libraries have their plaintext: in the buffers of their reads and writes, as those return.

use super::draft::Plan;
use crate::probes::{
    role::Role,
    rules::Rules,
    site::{Action, Plaintext},
};

const fn plaintext(is_write: bool, counts_apart: bool) -> Plaintext {
    Plaintext { is_write, counts_apart }
}

/// OpenSSL's, which its forks share, and Go's.
const FUNCTIONS: [(&str, Plaintext); 6] = [
    ("SSL_read", plaintext(false, false)),
    ("SSL_write", plaintext(true, false)),
    ("SSL_read_ex", plaintext(false, true)),
    ("SSL_write_ex", plaintext(true, true)),
    ("crypto/tls.(*Conn).Read", plaintext(false, false)),
    ("crypto/tls.(*Conn).Write", plaintext(true, false)),
];

pub(super) fn rules() -> Rules {
    let mut rules = Rules::default();
    for (function, _) in FUNCTIONS {
        // Reading memory through an argument is what has the arguments kept for the return.
        _ = rules.add_flag(Role::Begin, &format!("return \"{function}\" name str(arg1, retval)"));
    }
    rules.all.iter_mut().for_each(|rule| rule.is_optional = true);
    rules
}

/// Leaves only the sites that keep the arguments or have the plaintext.
pub(super) fn mark(plan: &mut Plan) {
    plan.notes.clear();
    plan.sites.retain(|site| site.call.is_some());
    for site in &mut plan.sites {
        let rule =
            site.uses.iter().find_map(|used| if let Action::Exit(rule) = used.action { Some(rule) } else { None });
        site.plaintext = rule.and_then(|rule| FUNCTIONS.get(rule)).map(|&(_, plaintext)| plaintext);
    }
}
