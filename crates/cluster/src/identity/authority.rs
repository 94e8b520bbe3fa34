//! The consortium's certificate authority admits, renews and revokes members.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use orchestrator_cluster_proto::{self as proto, Admission, Grants, Member, Token};
use orchestrator_task::{Digest, Failure, SiteName};
use rcgen::{
    BasicConstraints, CertificateParams, CertificateSigningRequestParams, DistinguishedName,
    DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair, KeyUsagePurpose, PublicKeyData,
};
use rustls::ServerConfig;
use rustls::pki_types::PrivateKeyDer;
use rustls::server::WebPkiClientVerifier;
use time::OffsetDateTime;
use tokio_util::sync::CancellationToken;
use tonic::Status;

use super::Identity;
use super::register::{Invitation, Register};
use crate::error::own_fault;
use crate::{Address, Result, link, lock};

/// Certificates are dated this far back, for machines whose clocks are slow.
pub const CLOCK_SKEW: Duration = Duration::from_secs(3600);
const DAY: Duration = Duration::from_secs(24 * 3600);
const AUTHORITY_DAYS: u32 = 20 * 365;
const LONGEST_INVITATION_DAYS: u32 = 30;
const ADMINISTRATOR: &str = "admin";
/// An invitation's id is this many hexadecimal digits of its hash.
const ID_DIGITS: usize = 12;

pub struct Authority {
    folder: PathBuf,
    address: Address,
    /// Members' certificates last this long.
    pub lifetime: Duration,
    issuer: Issuer<'static, KeyPair>,
    register: Mutex<Register>,
    revocations: Mutex<HashMap<String, CancellationToken>>,
}

/// This is the member who made a call.
#[derive(Clone)]
pub struct Caller {
    pub id: String,
    pub grants: Grants,
    pub revoked: CancellationToken,
}

/// These are the consortium's sites at one moment. Each list is sorted.
#[derive(Default)]
pub struct Sites {
    pub joined: Vec<SiteName>,
    /// These have an open invitation, and no member yet.
    pub invited: Vec<SiteName>,
}

impl Caller {
    /// Returns the name under which its runs are listed.
    pub fn name(&self) -> String {
        self.grants.user.clone().unwrap_or_else(|| ADMINISTRATOR.to_owned())
    }

    /// Returns whether it may submit runs, and so see everyone's.
    pub fn is_user(&self) -> bool {
        self.grants.admin || self.grants.user.is_some()
    }

    pub fn speaks_for(&self, owner: &str) -> bool {
        self.grants.admin || self.grants.user.as_deref() == Some(owner)
    }

    pub async fn unless_revoked<T>(
        &self,
        work: impl Future<Output = Result<T, Status>>,
    ) -> Result<T, Status> {
        tokio::select! {
            biased;
            () = self.revoked.cancelled() => Err(revoked(&self.id)),
            outcome = work => outcome,
        }
    }
}

impl Authority {
    /// Opens the authority in a coordinator's store, or creates it.
    pub fn open(folder: &Path, address: Address, lifetime: Duration) -> Result<Self> {
        let path = register_path(folder);
        let register = match Register::load(&path)? {
            Some(register) => register,
            None => {
                let name = format!("orchestrator consortium {:016x}", rand::random::<u64>());
                let mut params = certificate(&name, DAY * AUTHORITY_DAYS);
                params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
                params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
                let key = KeyPair::generate()?;
                let register = Register::new(params.self_signed(&key)?.pem(), key.serialize_pem());
                register.save(&path)?;
                register
            }
        };
        Ok(Self {
            folder: folder.to_owned(),
            address,
            lifetime,
            issuer: Issuer::from_ca_cert_pem(
                &register.certificate,
                KeyPair::from_pem(&register.key)?,
            )?,
            register: Mutex::new(register),
            revocations: Mutex::default(),
        })
    }

    /// The server's key is made anew at each start and never written down. A client certificate
    /// is optional here, since enrolment has none yet; the access layer demands it of other calls.
    pub fn server_config(&self) -> Result<ServerConfig> {
        let mut params = certificate("coordinator", DAY * AUTHORITY_DAYS);
        params.subject_alt_names =
            CertificateParams::new([self.address.name().to_owned()])?.subject_alt_names;
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        let key = KeyPair::generate()?;
        let chain = vec![params.signed_by(&key, &self.issuer)?.der().clone()];

        let roots = Arc::new(link::roots(&lock(&self.register).certificate)?);
        let verifier = WebPkiClientVerifier::builder_with_provider(roots, link::cryptography());
        let verifier = verifier.allow_unauthenticated().build().map_err(Failure::system)?;
        let mut config = ServerConfig::builder_with_provider(link::cryptography())
            .with_protocol_versions(&[&rustls::version::TLS13])
            .map_err(Failure::system)?
            .with_client_cert_verifier(verifier)
            .with_single_cert(chain, PrivateKeyDer::Pkcs8(key.serialize_der().into()))
            .map_err(Failure::system)?;
        config.alpn_protocols = vec![link::HTTP2.to_vec()];
        // A resumed session would skip the check of the certificate's dates.
        config.send_tls13_tickets = 0;
        Ok(config)
    }

    /// Writes `admin.identity` if it is missing, revoked, due or for another address.
    pub fn refresh_administrator(&self) -> Result<()> {
        let path = self.folder.join("admin.identity");
        let standing = |old: &Identity| {
            lock(&self.register).members.get(&old.id).filter(|member| !member.revoked).cloned()
        };
        let old = Identity::load(&path).ok().and_then(|old| Some((standing(&old)?, old)));
        let (member, key) = match old {
            Some((_, old))
                if old.coordinator == self.address && !old.until_renewal()?.is_zero() =>
            {
                return Ok(());
            }
            Some((member, old)) => (member, KeyPair::from_pem(&old.key)?),
            None => {
                let grants = Grants { admin: true, ..Grants::default() };
                (self.amend(|register| Ok(admit(register, grants)))?, KeyPair::generate()?)
            }
        };
        let authority = lock(&self.register).certificate.clone();
        Identity::new(self.certify(member, &key)?, self.address.clone(), authority, &key, &path)?
            .save()
    }

    pub fn invite(&self, grants: Grants, valid: Duration) -> Result<Token, Status> {
        check_grants(&grants).map_err(Status::invalid_argument)?;
        if valid > DAY * LONGEST_INVITATION_DAYS {
            let message = format!("an invitation lasts at most {LONGEST_INVITATION_DAYS} days");
            return Err(Status::invalid_argument(message));
        }
        let secret: [u8; 32] = rand::random();
        self.amend(|register| {
            let now = SystemTime::now();
            register.invitations.retain(|_, old| old.expires + DAY * LONGEST_INVITATION_DAYS > now);
            let invitation = Invitation { grants, expires: now + valid, used: false };
            register.invitations.insert(Digest::of(&secret).to_string(), invitation);
            let (address, authority) = (self.address.to_string(), register.certificate.clone());
            Ok(Token { address, authority, secret: secret.to_vec().into() })
        })
    }

    /// Returns the invitations that can still be used, the soonest to expire first.
    pub fn invitations(&self) -> Vec<proto::Invitation> {
        let register = lock(&self.register);
        let open = register.invitations.iter().filter(|(_, invitation)| invitation.is_open());
        let mut invitations: Vec<_> = open
            .map(|(hash, Invitation { grants, expires, .. })| proto::Invitation {
                id: id_of(hash),
                grants: Some(grants.clone()),
                expires: expires
                    .duration_since(SystemTime::UNIX_EPOCH)
                    .unwrap_or_default()
                    .as_secs(),
            })
            .collect();
        invitations.sort_by_key(|invitation| invitation.expires);
        invitations
    }

    pub fn withdraw(&self, id: &str) -> Result<(), Status> {
        self.amend(|register| {
            let before = register.invitations.len();
            register
                .invitations
                .retain(|hash, invitation| id_of(hash) != id || !invitation.is_open());
            if register.invitations.len() == before {
                return Err(Status::not_found(format!(
                    "the invitation {id} is no longer open; if it was used, revoke that identity"
                )));
            }
            Ok(())
        })?;
        tracing::info!(invitation = id, "withdrawn");
        Ok(())
    }

    pub fn enrol(&self, secret: &[u8], request: &[u8]) -> Result<Admission, Status> {
        let key = public_key(request)?;
        let refusal =
            |why| Status::unauthenticated(format!("this token {why}; ask for a new invitation"));
        let member = self.amend(|register| {
            let invitation = register.invitations.get_mut(&Digest::of(secret).to_string());
            let invitation = invitation
                .ok_or_else(|| refusal("was withdrawn, or is unknown to the coordinator"))?;
            if invitation.used {
                return Err(refusal(
                    "was already used (if not by you, have that identity revoked)",
                ));
            }
            if invitation.expires < SystemTime::now() {
                return Err(refusal("has expired"));
            }
            invitation.used = true;
            let grants = invitation.grants.clone();
            Ok(admit(register, grants))
        })?;
        tracing::info!(identity = member.id, grants = ?member.grants, "a member joined");
        self.certify(member, &key).map_err(own_fault)
    }

    pub fn renew(&self, caller: &Caller, request: &[u8]) -> Result<Admission, Status> {
        let member =
            Member { id: caller.id.clone(), grants: Some(caller.grants.clone()), revoked: false };
        self.certify(member, &public_key(request)?).map_err(own_fault)
    }

    /// Returns the member who is named by a certificate that TLS has verified.
    pub fn recognise(&self, der: &[u8]) -> Result<Caller, Status> {
        let unknown = || {
            Status::unauthenticated(
                "the coordinator does not know this identity; ask for a new invitation",
            )
        };
        let (_, certificate) = x509_parser::parse_x509_certificate(der).map_err(|_| unknown())?;
        let id =
            certificate.subject().iter_common_name().next().and_then(|name| name.as_str().ok());
        let register = lock(&self.register);
        let member = id.and_then(|id| register.members.get(id)).ok_or_else(unknown)?;
        if member.revoked {
            return Err(revoked(&member.id));
        }
        Ok(Caller {
            id: member.id.clone(),
            grants: member.grants.clone().unwrap_or_default(),
            revoked: lock(&self.revocations).entry(member.id.clone()).or_default().clone(),
        })
    }

    pub fn revoke(&self, id: &str) -> Result<(), Status> {
        self.amend(|register| {
            let unknown = || {
                Status::not_found(format!(
                    "there is no identity {id}; `orchestrator members` lists them"
                ))
            };
            register.members.get_mut(id).ok_or_else(unknown)?.revoked = true;
            Ok(())
        })?;
        tracing::info!(identity = id, "revoked");
        lock(&self.revocations).entry(id.to_owned()).or_default().cancel();
        // Revoking a stolen administrator's file must not lock out the real one.
        self.refresh_administrator().map_err(own_fault)
    }

    pub fn members(&self) -> Vec<Member> {
        lock(&self.register).members.values().cloned().collect()
    }

    pub fn sites(&self) -> Sites {
        let register = lock(&self.register);
        let members = register.members.values().filter(|member| !member.revoked);
        let joined: BTreeSet<&String> =
            members.flat_map(|member| &member.grants).flat_map(|grants| &grants.sites).collect();
        let open = register.invitations.values().filter(|invitation| invitation.is_open());
        let invited = open.flat_map(|invitation| &invitation.grants.sites).collect();
        let name = |site: &&String| SiteName::from(site.as_str());
        Sites {
            invited: BTreeSet::difference(&invited, &joined).map(name).collect(),
            joined: joined.iter().map(name).collect(),
        }
    }

    /// A change takes effect only once it is on disk.
    fn amend<T>(
        &self,
        change: impl FnOnce(&mut Register) -> Result<T, Status>,
    ) -> Result<T, Status> {
        let mut register = lock(&self.register);
        let mut amended = register.clone();
        let value = change(&mut amended)?;
        if amended != *register {
            amended.save(&register_path(&self.folder)).map_err(own_fault)?;
            *register = amended;
        }
        Ok(value)
    }

    /// The certificate has no host name and is for clients only, so that no member can pose as the
    /// coordinator.
    fn certify(&self, member: Member, key: &impl PublicKeyData) -> Result<Admission> {
        let mut params = certificate(&member.id, self.lifetime);
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
        Ok(Admission {
            certificate: params.signed_by(key, &self.issuer)?.pem(),
            member: Some(member),
        })
    }
}

fn id_of(hash: &str) -> String {
    hash.chars().take(ID_DIGITS).collect()
}

fn register_path(folder: &Path) -> PathBuf {
    folder.join("authority.json")
}

fn certificate(name: &str, lifetime: Duration) -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    params.serial_number = Some(rand::random::<u64>().into());
    params.not_before = OffsetDateTime::now_utc() - CLOCK_SKEW;
    params.not_after = OffsetDateTime::now_utc() + lifetime.min(DAY * AUTHORITY_DAYS);
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    params
}

/// Only the public key is taken from a signing request. The request's signature shows that its
/// sender has the key.
fn public_key(request: &[u8]) -> Result<rcgen::PublicKey, Status> {
    let request = CertificateSigningRequestParams::from_der(&request.into());
    Ok(request
        .map_err(|cause| Status::invalid_argument(format!("bad signing request: {cause}")))?
        .public_key)
}

fn admit(register: &mut Register, grants: Grants) -> Member {
    let id = format!("{:012x}", rand::random::<u64>() >> 16);
    let member = Member { id: id.clone(), grants: Some(grants), revoked: false };
    register.members.insert(id, member.clone());
    member
}

fn check_grants(grants: &Grants) -> Result<(), String> {
    if grants.admin || grants.user.as_deref() == Some(ADMINISTRATOR) {
        return Err("the administrator cannot be invited; choose another --user".to_owned());
    }
    if grants.sites.is_empty() && !grants.compute && grants.user.is_none() {
        return Err("the invitation grants nothing; add --site, --compute or --user".to_owned());
    }
    let is_reserved = |site: &&String| ["all", "others"].contains(&site.to_lowercase().as_str());
    if let Some(site) = grants.sites.iter().find(is_reserved) {
        return Err(format!("a site may not be called `{site}`, which the result tables use"));
    }
    let is_bad =
        |name: &&String| name.is_empty() || name.trim() != *name || name.contains(char::is_control);
    match grants.sites.iter().chain(&grants.user).find(is_bad) {
        Some(name) => {
            Err(format!("the name {name:?} is empty, or has stray spaces or control characters"))
        }
        None => Ok(()),
    }
}

fn revoked(id: &str) -> Status {
    Status::unauthenticated(format!(
        "the identity {id} was revoked; ask the consortium's administrator for a new invitation"
    ))
}
