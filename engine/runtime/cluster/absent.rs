//! Stands in for the cluster's crate in a build without it. No address can be had, so no driver ever starts.

use std::convert::Infallible;
use std::marker::PhantomData;

use ingestia_common::config::ExecConfig;
use ingestia_common::error::{Error, Result};
use ingestia_common::outcome::Outcome;
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::outcome::RuleResult;
use ingestia_pipeline::context::LoadContext;
use ingestia_pipeline::exec::StagedChanges;
use ingestia_pipeline::table_state::TableState;

#[derive(Clone)]
pub(crate) enum Address {}

pub(crate) struct Driver<'a>(Infallible, PhantomData<&'a LoadContext>);

impl Address {
    pub fn parse(_: &str) -> Result<Self> {
        let fault = Diagnostic::error(Code::NotBuilt, "this build of Ingestia has no cluster");
        Err(Error::usage(fault.with_help("build it with the cargo feature `cluster`, or add --local")))
    }
}

impl Driver<'_> {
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

    pub async fn check_stored(&self) -> Result<(Vec<RuleResult>, Vec<Diagnostic>)> {
        match self.0 {}
    }

    pub async fn run(&self, _: &mut Outcome) -> Result<StagedChanges> {
        match self.0 {}
    }
}
