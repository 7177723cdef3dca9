//! The standard facets that events carry, each with the schema that it follows.

use serde::Serialize;
use serde_json::{Map, Value};

/// Ingestia as a package URL.
pub(super) const PRODUCER: &str = concat!("pkg:cargo/ingestia@", env!("CARGO_PKG_VERSION"));

/// A facet's key, and the name and version of its schema.
#[derive(Clone, Copy)]
pub(super) struct Facet(&'static str, &'static str, &'static str);

pub(super) const ASSERTIONS: Facet =
    Facet("dataQualityAssertions", "DataQualityAssertionsDatasetFacet", "1-1-0");
pub(super) const COLUMN_LINEAGE: Facet = Facet("columnLineage", "ColumnLineageDatasetFacet", "1-2-0");
pub(super) const DATA_SOURCE: Facet = Facet("dataSource", "DatasourceDatasetFacet", "1-0-1");
pub(super) const DOCUMENTATION: Facet = Facet("documentation", "DocumentationDatasetFacet", "1-1-0");
pub(super) const ERROR_MESSAGE: Facet = Facet("errorMessage", "ErrorMessageRunFacet", "1-0-1");
pub(super) const INPUT_STATISTICS: Facet =
    Facet("inputStatistics", "InputStatisticsInputDatasetFacet", "1-0-0");
pub(super) const JOB_DOCUMENTATION: Facet = Facet("documentation", "DocumentationJobFacet", "1-1-0");
pub(super) const JOB_OWNERSHIP: Facet = Facet("ownership", "OwnershipJobFacet", "1-0-1");
pub(super) const JOB_TYPE: Facet = Facet("jobType", "JobTypeJobFacet", "2-0-4");
pub(super) const LIFECYCLE: Facet =
    Facet("lifecycleStateChange", "LifecycleStateChangeDatasetFacet", "1-0-1");
pub(super) const NOMINAL_TIME: Facet = Facet("nominalTime", "NominalTimeRunFacet", "1-0-1");
pub(super) const OUTPUT_STATISTICS: Facet =
    Facet("outputStatistics", "OutputStatisticsOutputDatasetFacet", "1-0-2");
pub(super) const OWNERSHIP: Facet = Facet("ownership", "OwnershipDatasetFacet", "1-0-1");
pub(super) const PARENT: Facet = Facet("parent", "ParentRunFacet", "1-2-0");
pub(super) const PROCESSING_ENGINE: Facet = Facet("processing_engine", "ProcessingEngineRunFacet", "1-1-1");
pub(super) const SCHEMA: Facet = Facet("schema", "SchemaDatasetFacet", "1-2-0");
pub(super) const SQL: Facet = Facet("sql", "SQLJobFacet", "1-1-0");
pub(super) const STORAGE: Facet = Facet("storage", "StorageDatasetFacet", "1-0-1");
pub(super) const SYMLINKS: Facet = Facet("symlinks", "SymlinksDatasetFacet", "1-0-1");
pub(super) const TAGS: Facet = Facet("tags", "TagsDatasetFacet", "1-0-0");
pub(super) const VERSION: Facet = Facet("version", "DatasetVersionDatasetFacet", "1-0-1");

#[derive(Default, Serialize)]
pub(super) struct Facets(Map<String, Value>);

impl Facets {
    pub fn one(facet: Facet, body: Value) -> Self {
        let mut facets = Self::default();
        facets.add(facet, body);
        facets
    }

    /// Adds a facet. Null members of `body` are removed at any depth, because the facet schemas do not allow null.
    pub fn add(&mut self, Facet(key, schema, version): Facet, body: Value) {
        let mut body = ingestia_common::util::without_nulls(body);
        body["_producer"] = PRODUCER.into();
        body["_schemaURL"] =
            format!("https://openlineage.io/spec/facets/{version}/{schema}.json#/$defs/{schema}").into();
        self.0.insert(key.to_owned(), body);
    }
}
