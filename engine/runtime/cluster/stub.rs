//! Stubs for a build without the `cluster` feature. No [`Address`] can be constructed, so no driver ever starts.

use std::convert::Infallible;
use std::marker::PhantomData;

use ingestia_common::config::ExecConfig;
use ingestia_common::error::{Error, Result};
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::outcome::{Outcome, RuleResult};
use ingestia_pipeline::context::LoadContext;
use ingestia_pipeline::exec::StagedChanges;
use ingestia_pipeline::table_state::TableState;

#[derive(Clone)]
pub(crate) enum Address {}

pub(crate) struct Driver<'a>(Infallible, PhantomData<&'a LoadContext>);

impl Address {
    /// Refuses every address.
    ///
    /// # Errors
    ///
    /// Always fails, because this build has no cluster support.
    pub fn parse(_: &str) -> Result<Self> {
        let diagnostic = Diagnostic::error(Code::NotBuilt, "this build of Ingestia has no cluster");
        Err(Error::usage(diagnostic.with_help("build it with the cargo feature `cluster`, or add --local")))
    }
}

impl Driver<'_> {
    /// Unreachable, since no address exists.
    ///
    /// # Errors
    ///
    /// Never fails. The signature matches the real driver's.
    pub async fn start(
        address: Address,
        _: &str,
        _: &TableState,
        _: &LoadContext,
        _: &[String],
        _: &ExecConfig,
    ) -> Result<Self> {
        match address {}
    }

    pub async fn end(&self) {}

    /// Unreachable, since no driver exists.
    ///
    /// # Errors
    ///
    /// Never fails. The signature matches the real driver's.
    pub async fn run_backfill_checks(&self) -> Result<(Vec<RuleResult>, Vec<Diagnostic>)> {
        match self.0 {}
    }

    /// Unreachable, since no driver exists.
    ///
    /// # Errors
    ///
    /// Never fails. The signature matches the real driver's.
    pub async fn run(&self, _: &mut Outcome) -> Result<StagedChanges> {
        match self.0 {}
    }
}
