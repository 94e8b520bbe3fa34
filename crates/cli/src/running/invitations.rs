//! These are the commands `orchestrator invite`, `join`, `invitations` and `withdraw`.

use std::io::{Write, stdin, stdout};
use std::path::PathBuf;
use std::time::Duration;

use orchestrator_cluster::{Grants, Identity, Invitation};

use super::administer::{describe, identify};
use super::listing::{Listing, columns, timestamp};
use super::runtime::{IdentityArgs, block_on, call};

/// Print a token with which one machine or person can join the consortium.
#[derive(clap::Args)]
pub struct Invite {
    #[command(flatten)]
    caller: IdentityArgs,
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

/// List the invitations that can still be used.
#[derive(clap::Args)]
pub struct Invitations {
    #[command(flatten)]
    caller: IdentityArgs,
    #[command(flatten)]
    listing: Listing,
}

impl Invitations {
    pub fn run(self) -> anyhow::Result<()> {
        let open = call(&self.caller.identity, async |client| client.invitations().await)?;
        self.listing.print(&open, || columns(INVITATION_HEADER, open.iter().map(invitation_row)))
    }
}

pub(super) const INVITATION_HEADER: [&str; 3] = ["invitation", "grants", "expires"];

pub(super) fn invitation_row(invitation: &Invitation) -> [String; 3] {
    let grants = invitation.grants.as_ref().map(describe).unwrap_or_default();
    [invitation.id.clone(), grants, timestamp(invitation.expires)]
}

/// Withdraw an invitation that has not been used, so that its token no longer works.
#[derive(clap::Args)]
pub struct Withdraw {
    /// Its id in `invitations`, or the name of its site or user if no other has that.
    invitation: String,
    #[command(flatten)]
    caller: IdentityArgs,
}

impl Withdraw {
    pub fn run(self) -> anyhow::Result<()> {
        let id = call(&self.caller.identity, async |client| {
            let open = client.invitations().await?;
            let named = open.iter().map(|invitation| (&invitation.id, invitation.grants.as_ref()));
            let id = identify(named, &self.invitation, "open invitation", "invitations")?;
            client.withdraw(id.clone()).await.map(|()| id)
        })?;
        Ok(writeln!(stdout(), "withdrew the invitation {id}")?)
    }
}
