//! Any text parses and binds, or is refused at a place inside it. What parses prints back to itself.
#![no_main]

use std::sync::LazyLock;

use ingestia_core::expr::{ExprError, Scope, bind, parse, parse_stored};

/// The columns of tests/spark, whose expressions make a good first corpus, and one of unknown type.
static SCOPE: LazyLock<Scope> = LazyLock::new(|| {
    let columns = "s=string p=string num=string day=string js=string ti=tinyint i=int j=int b=bigint \
        m=decimal(10,2) w=decimal(38,18) f=double g=float d=date ts=timestamp nt=timestamp_ntz ok=boolean \
        bin=binary arr=array<int> mp=map<string,int> st=struct<id:int,name:string> u=unknown";
    let mut scope = Scope::new();
    for (slot, (name, data_type)) in columns.split(' ').filter_map(|one| one.split_once('=')).enumerate() {
        scope.add(name, slot, data_type.parse().ok());
    }
    scope
});

libfuzzer_sys::fuzz_target!(|text: &str| {
    let placed = |error: &ExprError| assert!(text.get(error.span.clone()).is_some(), "{error:?}");
    let _ = parse_stored(text).and_then(|ast| bind(&ast, &SCOPE)).inspect_err(placed);
    let Ok(ast) = parse(text).inspect_err(placed) else { return };
    match parse(&ast.to_string()) {
        Ok(again) => assert_eq!(again, ast),
        // Printing adds parentheses, which count towards the limit.
        Err(error) => assert!(error.message.contains("levels deep"), "{ast}: {error}"),
    }
    if let Some(portable) = bind(&ast, &SCOPE).inspect_err(placed).ok().and_then(|expr| expr.portable()) {
        assert!(parse_stored(&portable).is_ok(), "{portable}");
    }
});
