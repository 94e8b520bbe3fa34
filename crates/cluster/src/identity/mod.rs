//! Each member has an identity file, which the consortium's authority certifies.

mod authority;
mod register;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use orchestrator_cluster_proto::enrolment_client::EnrolmentClient;
use orchestrator_cluster_proto::members_client::MembersClient;
use orchestrator_cluster_proto::{self as proto, Grants};
use orchestrator_store::write_private;
use orchestrator_task::Failure;
use prost::Message;
use rcgen::{CertificateParams, KeyPair};
use serde::{Deserialize, Serialize};
use time::OffsetDateTime;
use tonic::transport::Channel;

pub use authority::{Authority, Caller, Sites};

use crate::link::{self, Credentials};
use crate::wire::required;
use crate::{Address, Error, Result};

const FORMAT: u32 = 1;
/// This names a token's format, and keeps it from starting with a dash.
const TOKEN_PREFIX: &str = "orchestrator1-";

/// An identity holds a member's key, its certificate, and the coordinator that it trusts.
#[derive(Clone, Serialize, Deserialize)]
pub struct Identity {
    format: u32,
    pub id: String,
    /// These are the grants as they were at joining. The coordinator goes by its own register.
    pub grants: Grants,
    pub coordinator: Address,
    /// These three are PEM.
    pub(crate) authority: String,
    pub(crate) certificate: String,
    pub(crate) key: String,
    #[serde(skip)]
    path: PathBuf,
}

impl Identity {
    pub fn load(path: &Path) -> Result<Self> {
        let problem = |problem| Error::IdentityFile { path: path.to_owned(), problem };
        let unreadable =
            |cause| problem(format!("cannot be read: {cause}; `orchestrator join` makes one"));
        let text = fs::read(path).map_err(unreadable)?;
        let identity: Self = serde_json::from_slice(&text).map_err(|cause| {
            problem(format!("is not one that `orchestrator join` wrote: {cause}"))
        })?;
        if identity.format != FORMAT {
            return Err(problem(format!(
                "has format {}, and this release reads {FORMAT}",
                identity.format
            )));
        }
        if fs::metadata(path).map_err(unreadable)?.permissions().mode() & 0o077 != 0 {
            return Err(problem(
                "holds a private key that others can read; `chmod 600` it".to_owned(),
            ));
        }
        Ok(Self { path: path.to_owned(), ..identity })
    }

    /// Spends a token on a certificate for a new key, which never leaves this machine.
    pub async fn join(token: &str, path: &Path) -> Result<Self> {
        let token = read_token(token)?;
        let coordinator: Address = token.address.parse().map_err(Failure::input)?;
        // Before the token is spent, make sure that its proceeds can be kept.
        if path.exists() {
            let problem = "exists already; choose another name, or remove it".to_owned();
            return Err(Error::IdentityFile { path: path.to_owned(), problem });
        }
        write_private(path, b"")?;
        fs::remove_file(path).map_err(orchestrator_store::Error::at(path))?;

        let key = KeyPair::generate()?;
        let channel = link::dial(&coordinator, &token.authority, None).await?;
        let request =
            proto::JoinRequest { secret: token.secret, request: Some(signing_request(&key)?) };
        let admission = EnrolmentClient::new(channel).join(request).await?.into_inner();
        let identity = Self::new(admission, coordinator, token.authority, &key, path)?;
        identity.save()?;
        Ok(identity)
    }

    fn new(
        admission: proto::Admission,
        coordinator: Address,
        authority: String,
        key: &KeyPair,
        path: &Path,
    ) -> Result<Self> {
        let member = required(admission.member)?;
        Ok(Self {
            format: FORMAT,
            id: member.id,
            grants: required(member.grants)?,
            coordinator,
            authority,
            certificate: admission.certificate,
            key: key.serialize_pem(),
            path: path.to_owned(),
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Dials the coordinator, and renews the certificate if it is due.
    pub(crate) async fn connect(&mut self) -> Result<Channel> {
        // Another job that shares the file may have renewed it.
        if self.until_renewal()?.is_zero()
            && let Ok(fresh) = Self::load(&self.path)
            && fresh.key == self.key
        {
            self.certificate = fresh.certificate;
        }
        let credentials = Credentials { certificate: &self.certificate, key: &self.key };
        let channel = link::dial(&self.coordinator, &self.authority, Some(credentials)).await?;
        self.renew_if_due(&channel).await?;
        Ok(channel)
    }

    /// The key stays the same, so jobs that share the file may all renew, in any order.
    pub(crate) async fn renew_if_due(&mut self, channel: &Channel) -> Result<()> {
        if self.until_renewal()?.is_zero() {
            let request = signing_request(&KeyPair::from_pem(&self.key)?)?;
            let admission = MembersClient::new(channel.clone()).renew(request).await?;
            self.certificate = admission.into_inner().certificate;
            match self.save() {
                Ok(()) => tracing::info!("renewed the certificate in {}", self.path.display()),
                Err(error) => tracing::warn!(
                    "the renewed certificate lasts only while this process does: {error}"
                ),
            }
        }
        Ok(())
    }

    /// A certificate is renewed once a third of its life has passed.
    pub(crate) fn until_renewal(&self) -> Result<std::time::Duration> {
        let pem = x509_parser::pem::parse_x509_pem(self.certificate.as_bytes()).ok();
        let validity = pem.and_then(|(_, pem)| Some(pem.parse_x509().ok()?.validity().clone()));
        let validity = validity.ok_or_else(|| Error::IdentityFile {
            path: self.path.clone(),
            problem: "holds a damaged certificate; `orchestrator join` makes a new one".to_owned(),
        })?;
        let issued = validity.not_before.to_datetime() + authority::CLOCK_SKEW;
        let due = issued + (validity.not_after.to_datetime() - issued) / 3_i32;
        Ok((due - OffsetDateTime::now_utc()).try_into().unwrap_or_default())
    }

    fn save(&self) -> Result<()> {
        let text = serde_json::to_vec_pretty(self).expect("writing to memory cannot fail");
        // A link is followed, so that all who share the file see the renewal.
        Ok(write_private(
            &fs::canonicalize(&self.path).unwrap_or_else(|_| self.path.clone()),
            &text,
        )?)
    }
}

fn signing_request(key: &KeyPair) -> Result<proto::SigningRequest> {
    let request = CertificateParams::default().serialize_request(key)?;
    Ok(proto::SigningRequest { der: request.der().to_vec().into() })
}

pub(crate) fn write_token(token: &proto::Token) -> String {
    format!("{TOKEN_PREFIX}{}", URL_SAFE_NO_PAD.encode(token.encode_to_vec()))
}

pub(crate) fn read_token(text: &str) -> Result<proto::Token, Failure> {
    // Mail programs wrap long lines.
    let text: String = text.split_whitespace().collect();
    let bytes = text.strip_prefix(TOKEN_PREFIX).and_then(|text| URL_SAFE_NO_PAD.decode(text).ok());
    let token = bytes.and_then(|bytes| proto::Token::decode(&bytes[..]).ok());
    token.filter(|token| !token.secret.is_empty()).ok_or_else(|| {
        Failure::input("this is not a whole token; copy all that `orchestrator invite` printed")
    })
}
