//! `orchestrator invite`, `join`, `members`, `revoke` and `cache`.

use std::io::{Write, stdin, stdout};
use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;
use orchestrator_cluster::{Grants, Identity, Member, tend_store};
use orchestrator_task::Failure;

use super::listing::{Listing, columns, yes_or_no};
use super::runtime::{Caller, block_on, call};

/// Print a token with which one machine or person can join the consortium.
#[derive(clap::Args)]
pub struct Invite {
    #[command(flatten)]
    caller: Caller,
    /// It holds this site's data; may be repeated.
    #[arg(long = "site", value_name = "NAME")]
    sites: Vec<String>,
    /// It may receive every site's features.
    #[arg(long)]
    compute: bool,
    /// It may submit, under this name.
    #[arg(long, value_name = "NAME")]
    user: Option<String>,
    /// How long the token can be used.
    #[arg(long, value_name = "TIME", default_value = "3days", value_parser = humantime::parse_duration)]
    valid_for: Duration,
}

impl Invite {
    pub fn run(self) -> anyhow::Result<()> {
        let grants =
            Grants { sites: self.sites, compute: self.compute, user: self.user, admin: false };
        let token = call(&self.caller.identity, async |client| {
            client.invite(grants, self.valid_for).await
        })?;
        Ok(writeln!(stdout(), "{token}")?)
    }
}

/// Join a consortium: make a key, and have it certified.
#[derive(clap::Args)]
pub struct Join {
    /// What `invite` printed, or - to read it from standard input, where `ps` cannot show it.
    token: String,
    /// The file to write.
    #[arg(long, value_name = "FILE")]
    identity: PathBuf,
}

impl Join {
    pub fn run(self) -> anyhow::Result<()> {
        let token = if self.token == "-" { std::io::read_to_string(stdin())? } else { self.token };
        let identity = block_on(Identity::join(&token, &self.identity))?;
        let grants = describe(&identity.grants);
        Ok(writeln!(stdout(), "joined {} as {}: {grants}", identity.coordinator, identity.id)?)
    }
}

/// List the consortium's identities.
#[derive(clap::Args)]
pub struct Members {
    #[command(flatten)]
    caller: Caller,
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
    caller: Caller,
    /// Also forget what its workers computed, and redo what running runs built on that.
    #[arg(long)]
    discard: bool,
}

impl Revoke {
    pub fn run(self) -> anyhow::Result<()> {
        let (id, discarded) = call(&self.caller.identity, async |client| {
            let id = identify(&client.members().await?, &self.member)?;
            Ok((id.clone(), client.revoke(id, self.discard).await?))
        })?;
        Ok(writeln!(stdout(), "revoked {id}, and discarded {discarded} of its tasks")?)
    }
}

fn identify(members: &[Member], name: &str) -> Result<String, Failure> {
    let bears_name =
        |grants: &Grants| grants.sites.iter().chain(&grants.user).any(|other| other == name);
    let is_meant = |member: &&Member| {
        member.id == name || (!member.revoked && member.grants.iter().any(bears_name))
    };
    let ids: Vec<&str> = members.iter().filter(is_meant).map(|member| member.id.as_str()).collect();
    match ids[..] {
        [id] => Ok(id.to_owned()),
        [] => Err(Failure::input(format!(
            "no identity is called `{name}`; `orchestrator members` lists them"
        ))),
        _ => Err(Failure::input(format!(
            "`{name}` could be any of {}; give one of these",
            ids.join(", ")
        ))),
    }
}

fn describe(grants: &Grants) -> String {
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
                call(identity, async |client| client.tend_cache(self.verify, limit).await)?
            }
            None => tend_store(&self.store, self.verify, limit).map_err(Failure::from)?,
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
