//! The diagnostic codes. Scripts and stored run records depend on their strings, so none may change.

macro_rules! codes {
    ($($name:ident = $spelling:literal: $meaning:literal,)*) => {
        /// The kind of a [`Diagnostic`](super::Diagnostic). A diagnostic stores the code as a string, because a stored
        /// record may have a code that this release no longer emits.
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        pub enum Code {
            $(#[doc = $meaning] $name,)*
        }

        impl Code {
            /// Each code with its meaning, in alphabetical order.
            pub const ALL: &[(Self, &str)] = &[$((Self::$name, $meaning),)*];

            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$name => $spelling,)*
                }
            }
        }
    };
}

codes! {
    AmbiguousFile = "ambiguous_file":
        "A file can be read in more than one way. The message names the option that settles it.",
    AmbiguousRun = "ambiguous_run": "Several runs have an id that starts with the given text.",
    AmbiguousTable = "ambiguous_table": "Several tables have the given name.",
    AppendOnly = "append_only":
        "The run would change or remove rows of a table that has `delta.appendOnly`.",
    BadExport = "bad_export": "A saved quarantine export cannot be matched with the open rows.",
    BadExportPath = "bad_export_path": "A quarantine export may not be written to that path.",
    BadLocation = "bad_location": "The folder or URL cannot hold a table.",
    BadPlan = "bad_plan": "The file given as a saved plan is missing, damaged or edited.",
    BadQuery = "bad_query": "The SQL cannot be parsed or planned.",
    BadServer = "bad_server": "A catalog's URL or token cannot be used.",
    Blocked = "blocked": "The table was not run, because a table that it depends on failed or was rejected.",
    CannotListen = "cannot_listen": "A scheduler or an executor cannot listen on its address.",
    CannotPatch = "cannot_patch":
        "`discover` cannot draft a dictionary, or cannot change one as it is written.",
    CatalogUnavailable = "catalog_unavailable":
        "The catalog server cannot be reached or refuses the client.",
    ChangeRefused = "change_refused": "The dictionary asks for a change that no migration can make.",
    ChangedFile = "changed_file": "A file that was loaded before now has other content.",
    ClusterFailed = "cluster_failed":
        "The cluster gave up on the job, or its processes cannot reach each other.",
    ClusterUnreachable = "cluster_unreachable": "The scheduler cannot be reached.",
    ColumnDenied = "column_denied": "The database user may not read a column.",
    CommitInDoubt = "commit_in_doubt":
        "It is not known whether the commit reached the store. Running again is safe.",
    CorruptFile = "corrupt_file": "A source file or Delta table is damaged or cut off.",
    Cycle = "cycle": "Columns or tables depend on each other in a cycle.",
    DamagedNotes = "damaged_notes": "The record of what `publish` has sent is damaged.",
    DamagedRecord = "damaged_record": "A record in the table's `_ingestia` folder is missing or damaged.",
    Database = "database": "The database reported an error that has no code of its own here.",
    DatabaseConflict = "database_conflict":
        "The database ended the read for other work, such as DDL or recovery.",
    DatabaseDenied = "database_denied": "The database user lacks a grant.",
    DatabaseLogin = "database_login": "The database refused the login.",
    DatabaseLost = "database_lost": "The connection to the database broke or timed out.",
    DatabaseTls = "database_tls": "TLS with the database cannot be set up.",
    DatabaseUnencrypted = "database_unencrypted":
        "The database offers no TLS, so rows travel as plain text.",
    DatabaseUnreachable = "database_unreachable": "The database cannot be reached.",
    DictionaryFile = "dictionary_file": "`discover` cannot write a dictionary.",
    TaskAborted = "doomed": "Ends one task of a distributed run that will be rejected. It appears only in an executor's log.",
    DoubtfulCells = "doubtful_cells":
        "A saved export has cells that may have been changed by a spreadsheet and not by a person.",
    DoubtfulEncoding = "doubtful_encoding": "The file looks like UTF-8, but another encoding is declared.",
    DuplicateColumn = "duplicate_column": "Two columns have the same name or the same source.",
    DuplicateFile = "duplicate_file": "A file has the same content as another one.",
    DuplicateKey = "duplicate_key": "A YAML or JSON key is given twice.",
    DuplicateLocation = "duplicate_location": "Two tables share a folder.",
    DuplicateName = "duplicate_name": "Two rules or constraints of a table have the same name.",
    DuplicateTable = "duplicate_table": "Two dictionaries declare the same table.",
    EditKept = "edit_kept": "`publish` left a field as someone had edited it in the catalog.",
    EmptyFile = "empty_file": "The file is empty, so it has no rows.",
    EmptySource = "empty_source": "The source has no rows, and the run would empty the table.",
    Encoding = "encoding": "A dictionary is not UTF-8 or UTF-16 text.",
    EncryptedFile = "encrypted_file": "The file has a password.",
    EraseIncomplete = "erase_incomplete": "An erasure has not finished. Run the same `erase` again.",
    ErasedColumn = "erased_column": "The dictionary lacks a column by which erased rows are kept out.",
    ExpressionMismatch = "expression_mismatch":
        "An expression does not fit the types that the source gives it.",
    FileChanged = "file_changed": "A source changed or vanished while it was being read.",
    FolderInUse = "folder_in_use": "The table's folder has data files but no Delta log.",
    ForeignRows = "foreign_rows": "The run would drop rows that another tool wrote.",
    FullRead = "full_read": "The database cannot filter by the version column, so each run reads all rows.",
    Internal = "internal": "A bug in Ingestia. Please report it.",
    Interrupted = "interrupted": "The command was stopped by a signal. No table is left half written.",
    InvalidCluster = "invalid_cluster": "The scheduler's URL cannot be read.",
    InvalidClusterCredentials = "invalid_cluster_credentials":
        "The cluster's credentials file is damaged, or others can read it.",
    InvalidColumn = "invalid_column": "A column's keys contradict each other or the table.",
    InvalidConstraint = "invalid_constraint": "A constraint is not valid.",
    InvalidExpression = "invalid_expression": "An expression cannot be parsed or typed.",
    InvalidFormat = "invalid_format": "A column's `format` is not valid for its type.",
    InvalidGlob = "invalid_glob": "A glob cannot be parsed.",
    InvalidLocation = "invalid_location": "A table's `location` is not valid.",
    InvalidMatch = "invalid_match": "A `--match` of `erase` names no column, or its value does not fit.",
    InvalidName = "invalid_name": "A table, column or field cannot have this name.",
    InvalidPath = "invalid_path": "A path or URL cannot be read.",
    InvalidProperty = "invalid_property": "A table property is unknown, or cannot have this value.",
    InvalidQuery = "invalid_query": "A `source.query` cannot run as it is written.",
    InvalidRule = "invalid_rule": "A quality rule is not valid.",
    InvalidSource = "invalid_source": "The keys under `source` are not valid together.",
    InvalidTest = "invalid_test": "One of a dictionary's tests is not valid.",
    InvalidType = "invalid_type": "A `data_type` cannot be parsed.",
    InvalidValue = "invalid_value": "A key has a value that it cannot take.",
    LaterRun = "later_run": "A run cannot be reverted, because a later run builds on it.",
    Layer = "layer": "The table's container, purpose and write mode do not fit together.",
    LegacyCalendar = "legacy_calendar":
        "A Parquet file has old dates in Spark's legacy calendar that cannot be rebased.",
    Limit = "limit": "A dictionary exceeds a documented limit.",
    LimitExceeded = "limit_exceeded": "A source exceeds a documented limit.",
    LineageIncomplete = "lineage_incomplete": "A table's lineage could be traced only in part.",
    LineageNotSent = "lineage_not_sent": "Some OpenLineage events did not reach their receiver.",
    LineageSetting = "lineage_setting": "An OpenLineage setting is ignored.",
    LoadedFileGone = "loaded_file_gone":
        "The run would drop the rows of a loaded file that is no longer in the source.",
    LostCorrections = "lost_corrections":
        "A rebuild would drop corrections that `quarantine replay --from` made.",
    LostRace = "lost_race": "Other writers kept committing first. Nothing was written.",
    LostRevisions = "lost_revisions": "A rebuild would drop rows that only earlier revisions of a file had.",
    LostRows = "lost_rows": "The run would drop stored rows that the source no longer has.",
    MalformedExport = "malformed_export": "A saved export is not well-formed.",
    MangledCells = "mangled_cells":
        "A spreadsheet seems to have changed cells of an export, so the stored values are kept.",
    MayRemain = "may_remain": "`erase` finished, but the person may still be in rows that did not match.",
    MemoryLimit = "memory_limit": "The memory limit is too small to work in.",
    MigratedSince = "migrated_since": "A run cannot be reverted, because the table was migrated afterwards.",
    MissingColumn = "missing_column": "The source lacks a column that the dictionary needs.",
    MissingFooter = "missing_footer": "`skip_footer` would drop a valid row.",
    MissingKey = "missing_key": "A required key is missing.",
    MissingRecords = "missing_records": "A JSON document has no array at `source.records`.",
    MissingSecret = "missing_secret": "The environment variable of a `secret()` is not set.",
    MissingSheet = "missing_sheet": "The workbook lacks the declared sheet.",
    MissingTable = "missing_table": "A table that is needed does not exist yet.",
    MissingTrailer = "missing_trailer": "The file does not end with its declared trailer.",
    MixedDecimalMarks = "mixed_decimal_marks":
        "A column has numbers with a decimal comma and numbers with a decimal point.",
    NeedsApply = "needs_apply": "The stored table does not have the shape of its dictionary yet.",
    NeedsConsent = "needs_consent": "`erase` needs `--yes`.",
    NeedsMigration = "needs_migration": "The change rewrites the table, and so needs `--migrate`.",
    NewerFormat = "newer_format": "A newer release of Ingestia wrote this file.",
    NoBase = "no_base": "The checkout given to `plan --base` cannot be read.",
    NoBucket = "no_bucket": "The bucket or container does not exist.",
    NoClusterCredentials = "no_cluster_credentials": "The cluster's credentials file does not exist.",
    NoColumns = "no_columns": "There are no columns to draft a dictionary from.",
    NoConditionalPut = "no_conditional_put":
        "The object store ignores conditional writes, so commits would not be safe.",
    NoControlColumns = "no_control_columns":
        "The operation finds rows by their control columns, which the table lacks.",
    NoCredentials = "no_credentials": "No credentials for the object store could be found.",
    NoDatabase = "no_database": "The database does not exist or cannot be opened.",
    NoDatabaseTable = "no_database_table": "The database has no such table.",
    NoDraft = "no_draft": "`init` found no single dictionary that loads all the files.",
    NoEffect = "no_effect": "A key has no effect, or not the one that it seems to have.",
    NoExecutors = "no_executors": "The scheduler has no executor.",
    NoFiles = "no_files": "No file matches the source.",
    NoRun = "no_run": "There is no run to report on yet.",
    NoRuns = "no_runs": "The table has no committed run.",
    NoSource = "no_source": "The table declares no source, or the source cannot be used here.",
    NoTables = "no_tables": "No table was found.",
    NoThread = "no_thread": "The system refused to start a thread.",
    NotADictionary = "not_a_dictionary": "A YAML or JSON file was skipped, because it is not a dictionary.",
    NotAQuarantine = "not_a_quarantine": "Another table has the name of this table's quarantine.",
    NotAScheduler = "not_a_scheduler": "Something other than a scheduler answers at the cluster's URL.",
    NotAnExport = "not_an_export": "The file is not a quarantine export.",
    NotBuilt = "not_built": "This build has no cluster support.",
    NotFound = "not_found": "A path does not exist, or holds no dictionary.",
    NotInBatches = "not_in_batches":
        "An `append` table cannot distinguish the new rows of its upstream table from the loaded ones.",
    NotOnCluster = "not_on_cluster": "This cannot run on a cluster.",
    NotPopulated = "not_populated": "A materialized view was left out, because it is not populated.",
    NotReadOnly = "not_read_only": "A query may only read the lake's tables.",
    NotRecorded = "not_recorded": "A rejected run could not be recorded for `history`.",
    NotSaved = "not_saved": "The plan was not saved.",
    NotSearched = "not_searched": "`erase` skipped a table whose dictionary has errors.",
    NotShared = "not_shared":
        "An executor does not see the lake or the source at the path that `apply` has.",
    NotTheLastRun = "not_the_last_run": "This kind of run can be reverted only while it is the last one.",
    NothingToRevert = "nothing_to_revert": "The run changed nothing that can be brought back.",
    OldSnapshot = "old_snapshot": "A snapshot is older than a loaded one, so it deletes no key.",
    OrderInDoubt = "order_in_doubt":
        "The order of two files decides the result and is in doubt. Set `source.order`.",
    OrderUnknown = "order_unknown": "Nothing records which of two rows of a key came later.",
    OtherClusterCredentials = "other_cluster_credentials":
        "The scheduler has other credentials than this process.",
    OtherDatabase = "other_database":
        "A dictionary reads another database than the one that `discover` scanned.",
    OtherSecret = "other_secret": "A secret has another value on an executor than `apply` has.",
    OtherSource = "other_source": "An executor finds another source than `apply` saw.",
    OtherVersion = "other_version": "The processes of a cluster are of different builds.",
    OutOfMemory = "out_of_memory": "The query needs more memory than the limit allows.",
    Output = "output": "The command's output cannot be written.",
    PartialSnapshot = "partial_snapshot":
        "A snapshot deletes no key, because a row of it is quarantined upstream with an unknown key.",
    PartlyDone = "partly_done": "Reports what a command had done before it failed.",
    PasswordInFile = "password_in_file": "A database password is written in a file.",
    PasswordLeftOut = "password_left_out": "`discover` wrote a variable in place of the password.",
    PendingChange = "pending_change": "The dictionary has changes that must be applied before this command.",
    PlanFile = "plan_file": "The saved plan cannot be written to that path.",
    ProposalsFile = "proposals_file": "The DataHub proposals cannot be written to that path.",
    PublishConflict = "publish_conflict": "Another `publish` is sending the same entities.",
    PublishFailed = "publish_failed": "The catalog refused an entity.",
    Deferred = "put_off": "The run committed, but a step after the commit is left to the next run.",
    QuarantineGone = "quarantine_gone": "Files of quarantined rows that a run staged have been deleted.",
    QuarantineRolledBack = "quarantine_rolled_back":
        "The quarantine was taken back to the run to which its table was restored.",
    QueryFailed = "query_failed": "A query failed on a value that it read.",
    RebuiltSince = "rebuilt_since": "A run cannot be reverted, because the table was rebuilt afterwards.",
    RepeatsRows = "repeats_rows":
        "Without a `delta_column`, each run appends all of the database's rows again.",
    ReportFile = "report_file": "A report cannot be written to that path.",
    Restored = "restored": "A table or its quarantine was restored to an earlier version, so the two no longer fit the run log.",
    RevertedAlready = "reverted_already": "The run is reverted already.",
    RevertedBefore = "reverted_before": "Reverting this run would bring back the work of a reverted one.",
    RevertedFile = "reverted_file": "A file whose run was reverted is still in the source.",
    RowAboveHeader = "row_above_header": "A file has a row above its header.",
    RowSecurity = "row_security": "Row-level security may hide rows from the database user.",
    RowsUnknown = "rows_unknown":
        "A run cannot be reverted, because the rows that it did not write are not known.",
    RuleFailed = "rule_failed": "A rule or constraint failed at a severity that rejects the run.",
    RunsNotRead = "runs_not_read":
        "The documentation site lacks a table's runs, because they could not be read.",
    SchemaMismatch = "schema_mismatch": "A record batch does not match the schema of its Arrow stream.",
    ScratchSpace = "scratch_space": "The temporary folder is full or cannot be used.",
    SecondHeader = "second_header": "A file has a second header that differs from the first.",
    SensitiveExposed = "sensitive_exposed":
        "A sensitive column is used where its values would show, such as in a partition's folder name.",
    SettledSince = "settled_since":
        "A run cannot be reverted, because its quarantined rows were replayed or discarded afterwards.",
    SeveralTables = "several_tables": "A file declares more than one table.",
    ShortRetention = "short_retention": "`vacuum` was asked for a shorter retention than is safe.",
    SnapshotTime = "snapshot_time": "A snapshot's time is missing, or differs between its rows.",
    SourceNotSearched = "source_not_searched":
        "`erase` could not read a source, which may still hold the rows.",
    SpaceAfterDelimiter = "space_after_delimiter":
        "A space follows each delimiter, and string values keep it.",
    StalePlan = "stale_plan": "The saved plan no longer describes what the run would do.",
    StaleRows = "stale_rows": "Some rows of an export are no longer open.",
    StillReferenced = "still_referenced":
        "Other rows of the same table refer to the rows that `erase` would remove.",
    Storage = "storage": "The lake cannot be read or written.",
    StorageDenied = "storage_denied": "The object store or web server refused access.",
    StorageOptions = "storage_options": "The options of an object store cannot be used.",
    StorageUnreachable = "storage_unreachable": "The object store or web server cannot be reached.",
    StoredAlready = "stored_already": "A replay skipped rows that the table already has.",
    StoredRows = "stored_rows": "Stored rows would fail a new type or constraint.",
    StreamFailed = "stream_failed": "The caller's stream of Arrow batches failed.",
    Syntax = "syntax": "A dictionary is not valid YAML or JSON.",
    TableDiffers = "table_differs": "`check` reshaped the stored rows, because the dictionary has changed.",
    Threads = "threads": "The command's threads cannot be started.",
    TooManyFailures = "too_many_failures": "A rule failed on more rows than its `max_failures` allows.",
    TooManyRemoved = "too_many_removed": "The run would remove more rows than `max_removed` allows.",
    TrailerMismatch = "trailer_mismatch": "The trailer's count of rows differs from the file's.",
    TwinColumns = "twin_columns": "Two source columns match one declared column.",
    UnclosedQuote = "unclosed_quote": "A quote is never closed.",
    Unconfirmed = "unconfirmed": "It is not known whether the catalog accepted an entity.",
    UndeclaredColumn = "undeclared_column": "The source has columns that the dictionary does not use.",
    UnknownColumn = "unknown_column": "No column has this name.",
    UnknownConnection = "unknown_connection": "The project file has no connection of this name.",
    UnknownEncoding = "unknown_encoding": "The file's encoding cannot be read.",
    UnknownEntity = "unknown_entity": "An id is given for an entity that no edge uses.",
    UnknownFile = "unknown_file": "No quarantined row comes from such a file.",
    UnknownFormat = "unknown_format": "The file has a format that cannot be read.",
    UnknownKey = "unknown_key": "A key is not known in this place.",
    UnknownOwner = "unknown_owner": "The catalog does not know the table's owner.",
    UnknownProfile = "unknown_profile": "The project file has no profile of this name.",
    UnknownRule = "unknown_rule": "No rule or constraint has this name.",
    UnknownRun = "unknown_run": "No run has this id.",
    UnknownSource = "unknown_source": "A source is not known to the lineage graph, or cannot be traced.",
    UnknownTable = "unknown_table": "No table has this name.",
    UnknownTemplate = "unknown_template": "No rule template has this name.",
    UnlinkedHistory = "unlinked_history":
        "`erase` cannot tell which earlier values of a downstream table are the person's.",
    Unreadable = "unreadable": "A dictionary or a project file cannot be read.",
    UnreadableFile = "unreadable_file": "A source file cannot be read.",
    UnreadableKey = "unreadable_key":
        "A snapshot has a row whose key cannot be read, so no key can safely be deleted.",
    UnreadableTable = "unreadable_table": "A stored table cannot be opened or read.",
    UnsetVariable = "unset_variable": "An environment variable that a path or URL names is not set.",
    UnsupportedTable = "unsupported_table": "A Delta table uses a feature that Ingestia cannot honour.",
    Unwritable = "unwritable": "The documentation site cannot be written to that folder.",
    UnwritableExport = "unwritable_export": "A quarantine export cannot be written.",
    Usage = "usage": "A flag or an argument is not valid.",
    Vacuumed = "vacuumed": "A run cannot be reverted, because the files that it replaced have been deleted.",
    VariableNotAllowed = "variable_not_allowed":
        "A job names an environment variable that the executor does not allow.",
    WriteMode = "write_mode": "A key does not fit the table's write mode.",
    WrongEncoding = "wrong_encoding": "A file has bytes that are not valid in its declared encoding.",
}
