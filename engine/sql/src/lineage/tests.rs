//! Table-driven lineage tests, and a randomized test that uses SQLite as an oracle.

use std::collections::BTreeSet;

use ingestia_core::lineage::{Id, Origin};

use super::language::Language;
use super::language::Language::{Lake, Mysql, Postgres, Sqlite};
use super::{KnownTable, Origins, ParsedQuery, QueryLineage};

/// The columns of `a`, `b` and `c` are known, and those of any other table are not.
const TABLES: [(&str, [&str; 3]); 3] =
    [("a", ["k", "x", "y"]), ("b", ["k", "z", "w"]), ("c", ["j", "u", "v"])];

fn trace(sql: &str, language: Language) -> QueryLineage {
    ParsedQuery::new(sql, language).unwrap().trace(&mut |name| {
        let name = name.join(".");
        let columns =
            TABLES.iter().find(|(table, _)| *table == name).map(|(_, all)| all.map(String::from).to_vec());
        Ok(KnownTable { id: Id { namespace: String::new(), name }, columns })
    })
}

fn words(origins: &Origins) -> String {
    let text = |Origin { dataset, column, effect, masked }: &Origin| {
        format!("{}.{column} {effect}{}", dataset.name, if *masked { " masked" } else { "" })
    };
    origins.iter().map(text).collect::<Vec<_>>().join(", ")
}

/// Each case is a query, the origins of its column `n`, and those of its rows.
#[track_caller]
fn check(language: Language, cases: &[(&str, &str, &str)]) {
    for (sql, column, rows) in cases {
        let mut traced = trace(sql, language);
        let found = words(&traced.column("n").unwrap_or_else(|| panic!("no column n: {sql}")).origins);
        assert_eq!((found.as_str(), words(&traced.dependencies.rows).as_str()), (*column, *rows), "{sql}");
        assert_eq!(traced.dependencies.notes, BTreeSet::new(), "{sql}");
    }
}

fn tables(sql: &str, language: Language) -> Vec<String> {
    trace(sql, language).dependencies.tables.into_iter().map(|id| id.name).collect()
}

#[test]
fn expressions_pass_values_on_or_only_choose_them() {
    check(
        Postgres,
        &[
            ("select (x) as n from a", "a.x copy", ""),
            (
                "select x::text || substring(y from k) n from a",
                "a.k computed, a.x computed, a.y computed",
                "",
            ),
            ("select case when k > 0 then x end n from a", "a.k condition, a.x computed", ""),
            (
                "select round(sum(x) filter (where y > 0)) n from a group by k",
                "a.x aggregated, a.y condition",
                "a.k group by",
            ),
            ("select count(*) n from a having max(y) > 1", "", "a.y filter"),
            ("select md5(x) || count(distinct y) n from a", "a.x computed masked, a.y aggregated masked", ""),
            (
                "select lag(x) over (partition by k order by y) n from a",
                "a.k window, a.x computed, a.y window",
                "",
            ),
            (
                "select rank() over (w order by y) n from a window w as (partition by k)",
                "a.k window, a.y window",
                "",
            ),
            ("select percentile_cont(0.5) within group (order by x) n from a", "a.x aggregated", ""),
            ("select string_agg(x, ',' order by y) n from a", "a.x aggregated, a.y sort", ""),
            ("select a.x[k] n from a", "a.k computed, a.x computed", ""),
            ("select row_to_json(t) n from (select x from a) t", "a.x computed", ""),
            ("select current_user n from t", "", ""),
        ],
    );
    check(Mysql, &[("select timestampdiff(DAY, p, q) + @shift n from t", "t.p computed, t.q computed", "")]);
    check(Sqlite, &[("select max(x, y) n from a", "a.x computed, a.y computed", "")]);
    check(
        Lake,
        &[("select a.x.city n from a", "a.x computed", ""), ("select X.city N from a", "a.x computed", "")],
    );
}

#[test]
fn clauses_shape_the_rows() {
    check(
        Postgres,
        &[
            (
                "select z n from a join b on a.k = b.k where y > 0",
                "b.z copy",
                "a.k join, a.y filter, b.k join",
            ),
            ("select x + 1 n from a group by 1 order by n", "a.x computed", "a.x group by, a.x sort"),
            ("select lower(p) n from t group by n", "t.p computed", "t.p group by"),
            ("select x n, y as x from a order by x", "a.x copy", "a.y sort"),
            ("select distinct on (k) x n from a", "a.x copy", "a.k group by"),
            (
                "select x n from a where k in (select j from c where u > 0)",
                "a.x copy",
                "a.k filter, c.j filter, c.u filter",
            ),
            (
                "select x n from a where not exists (select z from b where b.k = y)",
                "a.x copy",
                "a.y filter, b.k filter",
            ),
            (
                "select (select max(u) from c where j = k) n from a",
                "a.k filter, c.j filter, c.u aggregated",
                "",
            ),
        ],
    );
    check(Lake, &[("select x n, sum(y) from a group by all", "a.x copy", "a.x group by")]);
}

#[test]
fn joins_merge_the_columns_of_using() {
    let keys = "a.k join, b.k join";
    check(
        Postgres,
        &[
            ("select k n from a left join b using (k)", "a.k copy", keys),
            ("select k n from a right join b using (k)", "b.k copy", keys),
            ("select k n from a full join b using (k)", "a.k copy, b.k copy", keys),
            ("select b.k n from a natural join b", "b.k copy", keys),
            ("select n from (select * from a join b using (k)) t(p, q, r, n)", "b.z copy", keys),
            ("select k n from s join t using (k)", "s.k copy", "s.k join, t.k join"),
            ("select l.n from a, lateral (select u + x n from c) l", "a.x computed, c.u computed", ""),
            ("select n from a cross join unnest(y, x) e(m, n)", "a.x computed", ""),
            ("select n from a, jsonb_array_elements(x) n", "a.x computed", ""),
        ],
    );
    check(Sqlite, &[("select e.value n from a, json_each(a.x) e", "a.x computed", "")]);
}

#[test]
fn ctes_and_set_operations_are_seen_through() {
    check(
        Postgres,
        &[
            ("with r as (select * from t where p > 0) select r.n from r", "t.n copy", "t.p filter"),
            ("with a as (select y as x from a) select x n from a", "a.y copy", ""),
            ("with idle as (select z from b where w > 0) select x n from a", "a.x copy", ""),
            (
                "select x n from a union all select z from b order by n",
                "a.x copy, b.z copy",
                "a.x sort, b.z sort",
            ),
            ("select x n from a except select z from b", "a.x copy", "a.x filter, b.z filter"),
            ("select count(*) n from (select distinct x from a) d", "", "a.x group by"),
            (
                "select count(*) n from (select x from a union select z from b) d",
                "",
                "a.x group by, b.z group by",
            ),
            ("select n from (values (1), ((select max(x) from a))) v(n)", "a.x aggregated", ""),
            (
                "with recursive r(n, m, l) as (select x, y, k from a union all select m, l, n from r) select n from r",
                "a.k copy, a.x copy, a.y copy",
                "",
            ),
        ],
    );
    check(
        Sqlite,
        &[("with p as (select * from Q), q as (select x n from a) select * from p", "a.x copy", "")],
    );
    check(
        Lake,
        &[
            ("select x n, y from a union all by name select w y, z n from b", "a.x copy, b.z copy", ""),
            ("select * except (n), x n from (select y n, x from a)", "a.x copy", ""),
            ("select * replace (x + 1 as n) from (select y n, x from a)", "a.x computed", ""),
        ],
    );
}

#[test]
fn only_real_tables_are_named_as_their_database_folds_them() {
    let sql = r#"with Recent as (select * from Sales.Orders) select 1 from RECENT r, "Items" x, "Recent""#;
    assert_eq!(tables(sql, Postgres), ["Items", "Recent", "sales.orders"]);
    assert_eq!(tables(sql, Sqlite), ["Items", "Sales.Orders"]);
    assert_eq!(tables("select 1 from `Shop`.Orders o union select 2 from dual", Mysql), ["Shop.Orders"]);
    assert_eq!(
        tables("select 1 from (with t as (select 1) select * from t) s, t, generate_series(1, 2)", Postgres),
        ["t"]
    );
    assert_eq!(tables("select extract(year from p) from [my table] -- from other", Sqlite), ["my table"]);
}

#[test]
fn what_is_not_sure_is_left_out_with_a_note() {
    for (sql, column, note) in [
        ("select n from s join t on s.k = t.k", "", "`n` may be a column of several tables"),
        ("select * from s, t", "", "`n` may be a column of several tables"),
        ("select (select max(p) from t) n from s", "", "`p` may be a column of several tables"),
        ("select p n from s union select * from t", "s.p copy", "by position"),
        ("select n from t as r(n)", "", "by position"),
        ("select q n from a", "", "no table of the query has the column `q`"),
        ("select n from my_function(1)", "", "`my_function`"),
    ] {
        let mut traced = trace(sql, Postgres);
        assert_eq!(words(&traced.column("n").unwrap().origins), column, "{sql}");
        assert!(
            traced.dependencies.notes.iter().any(|text| text.contains(note)),
            "{sql}: {:?}",
            traced.dependencies.notes
        );
    }
}

#[test]
fn a_query_that_is_too_large_or_foreign_gives_a_note_without_its_text() {
    let doubling = (1..60).map(|n| format!(", t{n} as (select * from t{0} p, t{0} q)", n - 1));
    let sql = format!("with t0 as (select * from a){} select 1 n from t59", String::from_iter(doubling));
    assert!(trace(&sql, Postgres).dependencies.notes.first().unwrap().contains("too complex"));
    for sql in
        [format!("select {}1", "x + ".repeat(300)), "select 'hunter2' from (".to_owned(), "vacuum".to_owned()]
    {
        let note = ParsedQuery::new(&sql, Postgres).err().unwrap();
        assert!(note.starts_with("the query is not traced") && !note.contains("hunter2"), "{note}");
    }
}

#[test]
fn spellings_that_the_parser_lacks_are_traced_but_not_shown() {
    let sql = "with c as materialized (select * from a indexed by i) select x << 1 n from c where y glob 'x*' or k is not x or k isnull";
    check(Sqlite, &[(sql, "a.x computed", "a.k filter, a.x filter, a.y filter")]);
    assert_eq!(trace(sql, Sqlite).column("n").unwrap().expression.unwrap(), "computed by the query");
    check(Postgres, &[("select x n from only a where y is not null", "a.x copy", "a.y filter")]);
    check(
        Mysql,
        &[(
            "select mod(x, 2) mod y n from a group by k with rollup",
            "a.x computed, a.y computed",
            "a.k group by",
        )],
    );
}

#[test]
fn literals_are_hidden_where_they_may_be_secret() {
    let sql = "select \"it's\" from t where p = 'O''Neil' and q = 42 -- Jones";
    assert_eq!(Postgres.redacted(sql, false), sql);
    assert_eq!(Postgres.redacted(sql, true).trim(), "select \"it's\" from t where p = '***' and q = '***'");
    assert_eq!(
        Postgres.redacted("select pgp_sym_decrypt(p, $$key$$, E'k', 1)", false),
        "select pgp_sym_decrypt(p, '***', '***', 1)"
    );
    assert_eq!(Mysql.redacted("select \"key\", 7 group by 1, 2", true), "select '***', '***' group by 1, 2");
}

/// A query with the columns `p` and `q`, each a sum of some stored columns.
fn random_query(random: &mut fastrand::Rng, depth: usize) -> String {
    if depth == 0 {
        let (table, columns) = TABLES[random.usize(..3)];
        return format!(
            "select {} p, {} q from {table}",
            columns[random.usize(..3)],
            columns[random.usize(..3)]
        );
    }
    let [left, right] = [(); 2].map(|()| random_query(random, depth - 1));
    let [p, q] = [(); 2].map(|()| ["l.p", "L.q", "r.p", "r.q", "l.p + r.q"][random.usize(..5)]);
    match random.usize(..5) {
        0 => format!("select {p} p, {q} q from ({left}) l, ({right}) r"),
        1 => format!("with l as ({left}), r as ({right}) select {p} as p, {q} as q from l cross join r"),
        2 => format!("select * from ({left}) union all select q, p from ({right})"),
        3 => format!("with t(q, p) as ({left}) select t.* from (select p, q from t) t"),
        _ => format!("select (select sum(p) from ({right})) p, q from ({left})"),
    }
}

/// With a 1 in just one stored column, SQLite shows which results that column reaches.
#[test]
fn origins_are_the_columns_that_reach_a_result_in_sqlite() {
    let mut random = fastrand::Rng::with_seed(9);
    let stored = || TABLES.iter().flat_map(|(table, columns)| columns.map(|column| (*table, column)));
    let with_one_in = |(table, column)| {
        let database = rusqlite::Connection::open_in_memory().unwrap();
        let create = |(name, all): &(&str, [&str; 3])| {
            format!("create table {name} as select 0 {};", all.join(", 0 "))
        };
        let script =
            format!("{} update {table} set {column} = 1", String::from_iter(TABLES.iter().map(create)));
        database.execute_batch(&script).unwrap();
        (format!("{table}.{column}"), database)
    };
    let databases: Vec<_> = stored().map(with_one_in).collect();
    for _ in 0..60 {
        let sql = random_query(&mut random, 3);
        let reaches = |database: &rusqlite::Connection| {
            database.query_row(&format!("select sum(p) > 0 from ({sql})"), [], |row| row.get(0)).unwrap()
        };
        let expected: BTreeSet<_> = databases
            .iter()
            .filter(|(_, database)| reaches(database))
            .map(|(name, _)| name.clone())
            .collect();
        let origins = trace(&sql, Sqlite).column("p").unwrap().origins;
        let found: BTreeSet<_> =
            origins.iter().map(|origin| format!("{}.{}", origin.dataset.name, origin.column)).collect();
        assert_eq!(found, expected, "{sql}");
    }
}
