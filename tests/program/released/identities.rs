//! Writes an authority, identities and a token in format 1. They are made when the tests run, so
//! that no key is committed.

use std::fs::{Permissions, set_permissions};
use std::os::unix::fs::PermissionsExt;
use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa,
    Issuer, KeyPair, KeyUsagePurpose,
};
use serde_json::{Value, json};

use crate::sandbox::Sandbox;

/// The members' names, which are also those of their identity files. `gone` has been revoked.
const MEMBERS: [&str; 6] = ["a", "b", "c", "compute", "ana", "gone"];
const SECRET: [u8; 32] = [7; 32];

pub struct Authority {
    certificate: String,
    issuer: Issuer<'static, KeyPair>,
}

impl Authority {
    /// Writes the register of the [`MEMBERS`], with one open invitation for the user `ben`.
    pub fn write(sandbox: &Sandbox) -> Self {
        let mut params = named("orchestrator consortium 0123456789abcdef");
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let key = KeyPair::generate().unwrap();
        let certificate = params.self_signed(&key).unwrap().pem();
        let member = |name: &str| {
            (id(name), json!({ "id": id(name), "grants": grants(name), "revoked": name == "gone" }))
        };
        let expires = SystemTime::UNIX_EPOCH.elapsed().unwrap() + Duration::from_secs(3600);
        let register = json!({
            "format": 1,
            "certificate": certificate,
            "key": key.serialize_pem(),
            "members": serde_json::Map::from_iter(MEMBERS.map(member)),
            "invitations": {
                blake3::hash(&SECRET).to_string(): {
                    "grants": grants("ben"),
                    "expires": { "secs_since_epoch": expires.as_secs(), "nanos_since_epoch": 0 },
                    "used": false,
                },
            },
        });
        write_private(sandbox, "coordinator/authority.json", &register);
        Self { certificate, issuer: Issuer::new(params, key) }
    }

    pub fn write_identities(&self, sandbox: &Sandbox, coordinator: &str) {
        for name in MEMBERS {
            let (mut params, key) = (named(&id(name)), KeyPair::generate().unwrap());
            params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
            params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
            let identity = json!({
                "format": 1,
                "id": id(name),
                "grants": grants(name),
                "coordinator": coordinator,
                "authority": self.certificate,
                "certificate": params.signed_by(&key, &self.issuer).unwrap().pem(),
                "key": key.serialize_pem(),
            });
            write_private(sandbox, &format!("{name}.identity"), &identity);
        }
    }

    /// Returns the token of the open invitation, which is three length-delimited fields of Protocol
    /// Buffers.
    pub fn token(&self, coordinator: &str) -> String {
        let mut bytes = Vec::new();
        for (number, field) in
            (1u8..).zip([coordinator.as_bytes(), self.certificate.as_bytes(), &SECRET])
        {
            bytes.push(number << 3 | 2);
            match field.len() {
                length @ ..128 => bytes.push(length as u8),
                length => bytes.extend([length as u8 | 0x80, (length >> 7) as u8]),
            }
            bytes.extend(field);
        }
        format!("orchestrator1-{}", URL_SAFE_NO_PAD.encode(bytes))
    }
}

fn id(name: &str) -> String {
    blake3::hash(name.as_bytes()).to_string()[..12].to_owned()
}

fn grants(name: &str) -> Value {
    let (is_site, compute) = (name.len() == 1, name == "compute");
    let user = (!is_site && !compute).then_some(name);
    let sites = Vec::from_iter(is_site.then_some(name));
    json!({ "sites": sites, "compute": compute, "user": user, "admin": false })
}

fn named(name: &str) -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    params
}

fn write_private(sandbox: &Sandbox, name: &str, contents: &Value) {
    sandbox.write(name, format!("{contents:#}"));
    set_permissions(sandbox.path(name), Permissions::from_mode(0o600)).unwrap();
}
