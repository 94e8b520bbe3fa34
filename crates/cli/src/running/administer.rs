//! These are the commands `orchestrator members`, `revoke` and `cache`.

use std::io::{Write, stdout};
use std::path::PathBuf;

use bytesize::ByteSize;
use orchestrator_cluster::{Grants, Member, maintain_store};
use orchestrator_task::Failure;

use super::listing::{Listing, columns, yes_or_no};
use super::runtime::{IdentityArgs, call};

/// List the consortium's identities.
#[derive(clap::Args)]
pub struct Members {
    #[command(flatten)]
    caller: IdentityArgs,
    #[command(flatten)]
    listing: Listing,
}

impl Members {
    pub fn run(self) -> anyhow::Result<()> {
        let members = call(&self.caller.identity, async |client| client.members().await)?;
        let row = |member: &Member| {
            let grants = member.grants.as_ref().map(describe).unwrap_or_default();
            [member.id.clone(), grants, yes_or_no(member.revoked)]
        };
        self.listing
            .print(&members, || columns(["identity", "grants", "revoked"], members.iter().map(row)))
    }
}

/// Expel an identity, at once and for good.
#[derive(clap::Args)]
pub struct Revoke {
    /// Its id in `members`, or the name of its site or user if no other has that.
    member: String,
    #[command(flatten)]
    caller: IdentityArgs,
    /// Also forget what its workers computed, and redo what running runs built on that.
    #[arg(long)]
    discard: bool,
}

impl Revoke {
    pub fn run(self) -> anyhow::Result<()> {
        let (id, discarded) = call(&self.caller.identity, async |client| {
            let members = client.members().await?;
            // A revoked identity answers to its id alone.
            let named = members
                .iter()
                .map(|member| (&member.id, member.grants.as_ref().filter(|_| !member.revoked)));
            let id = identify(named, &self.member, "identity", "members")?;
            Ok((id.clone(), client.revoke(id, self.discard).await?))
        })?;
        Ok(writeln!(stdout(), "revoked {id}, and discarded {discarded} of its tasks")?)
    }
}

/// Returns the one id among `candidates` that is `name`, or whose grants bear that name. `what`
/// says what they are, and `listing` is the command that lists them.
pub(super) fn identify<'a>(
    candidates: impl Iterator<Item = (&'a String, Option<&'a Grants>)>,
    name: &str,
    what: &str,
    listing: &str,
) -> Result<String, Failure> {
    let bears_name =
        |grants: &Grants| grants.sites.iter().chain(&grants.user).any(|other| other == name);
    let meant = candidates.filter(|(id, grants)| *id == name || grants.is_some_and(bears_name));
    let ids: Vec<&str> = meant.map(|(id, _)| id.as_str()).collect();
    match ids[..] {
        [id] => Ok(id.to_owned()),
        [] => Err(Failure::input(format!(
            "no {what} is called `{name}`; `orchestrator {listing}` lists them"
        ))),
        _ => Err(Failure::input(format!(
            "`{name}` could be any of {}; give one of these",
            ids.join(", ")
        ))),
    }
}

pub(super) fn describe(grants: &Grants) -> String {
    let mut words: Vec<String> = grants.sites.iter().map(|site| format!("site {site}")).collect();
    words.extend(grants.compute.then(|| "compute".to_owned()));
    words.extend(grants.user.iter().map(|user| format!("user {user}")));
    words.extend(grants.admin.then(|| "administrator".to_owned()));
    words.join(", ")
}

/// Show a store's size, verify it, or shrink it.
#[derive(clap::Args)]
pub struct Cache {
    /// The store of an embedded run, a worker or a stopped coordinator.
    #[arg(long, value_name = "DIR", default_value = ".orchestrator")]
    store: PathBuf,
    /// Ask the running coordinator of this administrator instead.
    #[arg(long, value_name = "FILE", conflicts_with = "store")]
    identity: Option<PathBuf>,
    /// Hash every artifact, and remove the damaged ones.
    #[arg(long)]
    verify: bool,
    /// Remove the least recently used work until at most this much is left.
    #[arg(long, value_name = "SIZE")]
    evict_to: Option<ByteSize>,
    #[command(flatten)]
    listing: Listing,
}

impl Cache {
    pub fn run(self) -> anyhow::Result<()> {
        let limit = self.evict_to.map(|size| size.0);
        let report = match &self.identity {
            Some(identity) => {
                call(identity, async |client| client.maintain_cache(self.verify, limit).await)?
            }
            None => maintain_store(&self.store, self.verify, limit).map_err(Failure::from)?,
        };
        self.listing.print(&report, || {
            let mut text =
                format!("{} in {} artifacts\n", ByteSize(report.bytes), report.artifacts);
            if self.verify {
                text += &format!("{} damaged, removed to be recomputed\n", report.damaged);
            }
            if let Some(limit) = limit {
                text += &format!("{} evicted\n", ByteSize(report.evicted_bytes));
                if report.bytes > limit {
                    text += "the rest is in use by runs, or is their results\n";
                }
            }
            text
        })
    }
}
