-- Each line is an expression over the columns of rows.json. record.py asks Spark for its answers.
-- Ingestia must give the same, or refuse what Spark refuses or fails on for every row.
-- A line that ends with "-- refused" is one that Ingestia refuses although Spark does not.

-- Columns and literals
s
num
js
ti
b
m
w
f
g
d
ts
nt
bin
arr
mp
st
`S`
2147483648
-2147483648
9223372036854775808
0.050
.5
10.
1e2
1.5F
2D
3L
4S
5Y
1.5E2BD
1E-3BD
300Y
'a''b'
'a' "b"
"it's ""x"""
r'\d\n'
'\u00e9\101\0\Z\q\%\_\\\uD83D\uDE00\U0001F600'
X'1ab'
DATE '2024-1-5'
TIMESTAMP '2024-01-05 10:00:00+01:00'
TIMESTAMP_NTZ '2024-01-05T10:00'
DATE '2024-13-01'
1 + /* two */ 2

-- Precedence
1 + 2 * 3 - 4 / 2
-j * 2
7 DIV 2 * 3 + 1
j + 1 || 'x'
'x' || j * 2
1 | 6 & 3 ^ 8
1 << 2 + 1
NOT j = 3 AND ok OR j IS NULL
j = 3 IS NULL
j BETWEEN 1 AND 2 AND ok
NOT j IN (1, 2)
! ok
j - -1
10 - 3 - 2
j !< 1
num::double + 1
j == 3
j < 3 = ok

-- Arithmetic
i + j
i - j
i * j
i / j
i % j
i DIV j
pmod(i, j)
b + j
b * j
b DIV j
b % j
ti + ti
ti * 2Y
ti + 1
-ti
-i
abs(i)
abs(m)
abs(f)
abs(num)
-num
+num
-w
f + g
g + g
g * j
g / g
g % 2F
f / j
f % 2
pmod(f, 2)
pmod(m, j)
pmod(m, -0.3)
f DIV 2
m + 1
m - j
m + b
m * 1.5
m * ti
m * 2Y
m * 100L
m / j
m / m
1 / m
j / 3.0
m % 0.3
m % j
m DIV 0.3
m DIV j
m + f
m * g
w + w
w - m
w * w
w * m
w / m
m / w
w / w
w / 3
w % m
w + b
w DIV 100
w * w * w
m * CAST(2 AS INT)
m * -2
m * (1 + 1)
m + NULL
m * NULL
j + NULL
NULL + NULL
j / NULL
num + 1
num * 1.5
num / 2
num / 2.0
num / f
2 / num
round(num / 100, 2)
m / num
num + ti
num & 1
pmod(num, 5)
num * f
num - m
num % 5
num DIV 2
num + num
num / num
num * '2'
num + NULL
ok + 1
ti + 1 / (j - j)
(1 / 0) / j
try_add(i, j)
try_subtract(b, j)
try_multiply(w, w)
try_divide(m, j)
try_mod(i, j)
try_add(i * 2, 1)
try_add(num, 1)
try_divide(num, j)
mod(i, 7)
div(i, 7)
i & j
ti | 1Y
b ^ j
~ti
~i
i << j
b >> 3
i >>> j
b >>> 60
shiftleft(ti, 1)
bit_count(i)
bit_get(i, j)
getbit(b, 63)
m & 1
negative(m)
positive(j)

-- Functions on numbers
round(f, 2)
round(f)
round(g, 1)
round(f, -1)
bround(f)
bround(f, 2)
round(m, 5)
round(m, -2)
round(m, -12)
bround(m, 1)
bround(m, -2)
round(w)
round(w, 17)
round(i, -1)
bround(i, -1)
round(ti, -1)
round(b, 2)
round(num, 1)
round(m, j)
round(m * 0.2, 2)
round(i / 3, 3)
ceil(m)
floor(m)
floor(w)
ceil(f)
floor(g)
ceil(i)
floor(b)
floor(num)
ceil(m, 1)
floor(m, -1)
floor(f, 1)
ceil(i, -1)
ceil(0.05)
rint(f)
sign(m)
signum(f)
pow(j, 2)
power(j, f)
sqrt(m)
cbrt(i)
exp(j)
expm1(j)
ln(j)
log(f)
log(2, i)
log(j, 8)
log10(m)
log2(i)
log1p(j)
factorial(ti)
sin(j)
cos(j)
tan(j)
cot(j)
sec(j)
csc(j)
asinh(j)
acosh(j)
atanh(j)
asin(j)
acos(j)
atan(j)
atan2(f, j)
sinh(j)
cosh(j)
tanh(j)
hypot(j, 4)
degrees(j)
radians(i)
pi()
e()
isnan(f)
nanvl(f, 0)
nanvl(g, g)
nanvl(g, 0)
nanvl(j, m)
width_bucket(m, 0, 100, 10)
width_bucket(j, 3, -2, 4)
format_number(m, 1)
format_number(f, 2)
format_number(b, 0)
format_number(i, j)
format_number(g, 3)
format_number(w, 20)
format_number(m, '#,##0.0')
format_number(m, '0.0##')
format_number(m, '#.##')
format_number(m, '#.00')
format_number(f, '0.00')
format_number(i, '#,###')
format_number(m, '###,###.#')
format_number(m, '0.0%') -- refused
to_number(num, '999')
try_to_number(num, 'S9,999.99')
try_to_number(num, 'MI0000')
to_number('$1,234.5', '$9,999.99')
to_number('<12>', '99PR')
to_number('12-', '99MI')
to_number(num, 'x')
to_char(m, '9999.99')
to_char(m, '9,999.9')
to_char(m, '0000.00')
to_char(m, 'S9,999.99')
to_char(m, '9999.99S')
to_char(m, 'MI9999.99')
to_char(m, '$9999.99MI')
to_char(m, 'S$9999.99')
to_char(m, '9999.99PR')
to_char(j, '99')
to_char(j, '000')
to_char(j, 'S99')
to_char(j, '9.')
to_char(i, '9G999')
to_char(i, '0,000')
to_char(i, '9,990.00')
to_char(g, '9.9')
to_char(m, '.99')

-- Comparisons and conditions
i > j
i = b
m > 0
m <= 0.1
m = 12.350
m < 12.351
j < 1.5
ti < 1000
ti = 5
0 >= m
w > 1
w > b
w = m
w < 100000000000000000000000
f = 0
f >= 0
f = f
f > 1e300
f <=> g
g = 0.1
g = 0.1F
g < j
s < 'a'
s = ''
s <> p
s <=> p
num = 42
num > 1.5
num < f
j = ' 3'
j = '3.0'
m = '12.35'
d = '2024-01-31'
d >= '2024-01-31 10:00:00'
ts > '2024-03-10'
ts >= d
nt < ts
nt > d
day < d
ok = 'yes'
ok = 1
ok > false
d > 5
bin = 'Hi'
arr = array(3, 1, 2)
arr < array(2)
mp = mp
st = named_struct('id', 1, 'name', 'x')
j = NULL
NULL <=> NULL
j IS DISTINCT FROM 3
j IS NOT DISTINCT FROM NULL
ok IS TRUE
ok IS NOT FALSE
ok IS UNKNOWN
arr IS NOT NULL
j IN (1, 3, NULL)
j NOT IN (1, NULL)
j NOT IN (1, -2)
j IN (i, ti, 0)
j IN ('3', '0')
j IN (1.0, 2.5)
m IN (0, 12.35, -2.5)
f IN (0, 2.675, double('NaN'))
s IN ('', 'a,b,,c,', '  Mary-ann o\'HARA ')
num IN (42, 12)
d IN ('2024-01-31', DATE '2020-02-29')
ok IN (true)
ti IN (1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,-128,1000)
(j, p) IN ((3, 'a'), (1, ','))
m NOT BETWEEN 0 AND 100
j BETWEEN NULL AND 1
ok AND j > 0
ok OR j > 0
ok AND NULL
j <> 0 AND i / j > 1
j = 0 OR i / j > 1
ok OR 1 / j > 0 OR j < 0
i / j > 1 AND false
j AND ok
'true' AND ok
CASE j WHEN 3 THEN 'three' WHEN 0 THEN 'none' ELSE 'other' END
CASE WHEN j = 0 THEN 0 WHEN i / j > 1 THEN m ELSE 1 / j END
CASE WHEN ok THEN 1 ELSE 2.5 END
CASE WHEN ok THEN j ELSE num END
CASE WHEN ok THEN d ELSE ts END
CASE WHEN ok THEN d ELSE j END
CASE WHEN j THEN 1 END
CASE WHEN j > 5 THEN 1 / 0 ELSE 1 END
CASE WHEN ok THEN arr END
CASE WHEN j < 0 THEN raise_error('no') ELSE j END
if(ok, s, NULL)
if(ok, g, 1)
if(ok, w, b)
if(ok, w, 100000000000000000000000)
coalesce(j, 1 / (j - j))
coalesce(j, 'none')
coalesce(NULL, s, p)
coalesce(d, '2000-01-01')
coalesce(m, f)
coalesce(ok, false)
coalesce(st, st)
ifnull(num, 0)
nvl2(j, m, 0)
nullif(s, '')
nullif(m, 0)
nullif(num, 42)
nullifzero(m)
zeroifnull(m)
zeroifnull(ti)
equal_null(j, ti)
isnotnull(f)
decode(j, 3, 'a', NULL, 'b', 'c')
decode(j, 1, 10)
greatest(i, j, ti)
least(f, g, 1)
greatest(f, 0)
greatest(s, p)
least(d, ts)
greatest(j, num)
greatest(d, '2024-01-01')
least(j, NULL)
typeof(m * j)
assert_true(j > 0) IS NULL
decode(j, 1, 'a')
nullif(j, 1.0)
nvl(ts, '2020-01-01')
if(p, 1, 2)
coalesce(s, ok)
num BETWEEN 1 AND 50
s IN (1, 'a')
m > num

-- Casts
CAST(num AS INT)
CAST(num AS BIGINT)
CAST(num AS TINYINT)
CAST(num AS DOUBLE)
CAST(num AS FLOAT)
CAST(num AS DECIMAL(6,0))
CAST(num AS DECIMAL(20,3))
CAST(num AS DECIMAL)
TRY_CAST(num AS INT)
TRY_CAST(i * j AS TINYINT)
CAST(s AS VARCHAR(3))
CAST(s AS BINARY)
CAST(day AS DATE)
CAST(day AS TIMESTAMP)
CAST(day AS TIMESTAMP_NTZ)
CAST(num AS DATE)
CAST(ti AS DECIMAL(2,0))
CAST(i AS SMALLINT)
CAST(i AS FLOAT)
CAST(b AS DOUBLE)
CAST(b DIV 3 AS DOUBLE)
CAST(b DIV 7 AS FLOAT)
CAST(float(i) AS DECIMAL(20,0))
CAST(double(b DIV 3) AS DECIMAL(20,0))
CAST(m * 1000003 AS FLOAT)
CAST(m / 7 AS DOUBLE)
CAST(b AS DECIMAL(38,10))
CAST(i AS TIMESTAMP)
CAST(i AS DATE)
CAST(i AS BINARY)
CAST(m AS INT)
CAST(m AS TINYINT)
CAST(m AS BOOLEAN)
CAST(m AS FLOAT)
CAST(m AS TIMESTAMP)
CAST(m AS DECIMAL(12,2))
CAST(w AS DOUBLE)
CAST(w AS BIGINT)
CAST(w AS DECIMAL(20,0))
CAST(f AS BIGINT)
CAST(f AS FLOAT)
CAST(f AS DECIMAL(10,2))
CAST(f AS BOOLEAN)
CAST(f AS TIMESTAMP)
CAST(g AS DOUBLE)
CAST(g AS DECIMAL(20,10))
CAST(g AS SMALLINT)
CAST(ok AS INT)
CAST(ok AS DOUBLE)
CAST(ok AS DECIMAL(2,1))
CAST(ok AS TIMESTAMP)
CAST(d AS INT)
CAST(d AS TIMESTAMP_NTZ)
CAST(ts AS DATE)
CAST(ts AS INT)
CAST(ts AS DOUBLE)
CAST(ts AS DECIMAL(20,6))
CAST(ts AS TIMESTAMP_NTZ)
CAST(nt AS TIMESTAMP)
CAST(nt AS BIGINT)
CAST(NULL AS ARRAY<INT>)
CAST(arr AS ARRAY<TINYINT>)
TRY_CAST(arr AS ARRAY<TINYINT>)
CAST(arr AS ARRAY<STRING>)
CAST(mp AS MAP<STRING,TINYINT>)
CAST(st AS STRUCT<a:BIGINT,b:INT>)
CAST(array(st) AS STRING)
CAST(s AS ARRAY<STRING>)
int(m)
bigint(num)
string(ok)
double(j)
date(ts)
timestamp(d)
decimal(m)
boolean(j)
float(j)
smallint(j)
tinyint(j)
TRY_CAST(array('t', ' YES ', 'n', '0', 'on', '2', '', 'False') AS ARRAY<BOOLEAN>)
TRY_CAST(array('1.', '.5', '1d', '1f', 'inf', '-Infinity', 'nan', '1e', '', '1_0', '1e400', '\t1\n', '+.5e-2', '.', '0.001', '1e7', '123456789012345678') AS ARRAY<DOUBLE>)
TRY_CAST(array('1.005', '-1.005', '.5', '5.', '1e2', '1E-2', '1e', '--1', '', '.', '0e99', '1e99', '1e-99', '999.995', '00001', 'NaN', '1d') AS ARRAY<DECIMAL(5,2)>)
TRY_CAST(array('1.0', '1.', '+1', '-', '', '1L', '1e1', '\n2\t', '-0', '１') AS ARRAY<INT>)
TRY_CAST(array('2024', '2024-1', '2024-01-', '2024-01-05T', '2024-01-05 x', '2024-01-05x', '24-01-05', '20240105', '2024-001-05', '+2024-01-05', '2024/01/05', '2024-01 x', '1582-10-10', '0000-01-01', '12345-01-01', '-0044-03-15') AS ARRAY<DATE>)
TRY_CAST(array('2024-01-05 1', '2024-01-05 1:2', '2024-01-05T', '2024-01-05 24:00:00', '2024-01-05 23:59:60', '2024-01-05 1:2:3.', '2024-01-05 1:2:3.1234567899', '2024-01-05 1:2Z', '2024-01-05 1:2:3Z', '2024-01-05 1:2:3 UTC', '2024-01-05 1:2:3-0130', '2024-01-05 1:2:3+1', '2024-01-05 1:2:3 +1:30', '2024-01-05 1:2:3 GMT+2', '2024-07-05 1:2:3 Europe/Paris', '2024-07-05 1:2:3 PST', '2024-07-05 1:2:3 EST', '2024-01-05 1:2:3 PM', '2024-01-05  1:2:3', '2024-01-05Z', '2024-01-05 1:2:3+19') AS ARRAY<TIMESTAMP>)

-- Text
upper(s)
lower(s)
initcap(s)
initcap('ßa ǆb ﬁn éCOLE')
length(s)
length(bin)
length(m)
octet_length(s)
bit_length(bin)
upper(d)
upper(arr)
trim(s)
rtrim(s)
ltrim('a ', s)
trim(', ', s)
btrim(s, p)
trim(TRAILING ',\n' FROM s)
trim(LEADING FROM s)
trim(p FROM s)
substring(s, j)
substring(s, j, 2)
substring(s, -3, 2)
substring(s, -10, 4)
substring(s, 2, j)
substring(s, i, i)
substring(s FROM 9)
substring(bin, 2, 1)
substring(b, 1, 4)
substring(s, '2', 1.9)
left(s, j)
right(s, j)
right(s, 100)
overlay(s PLACING '_' FROM 2)
overlay(s PLACING '_' FROM j FOR 3)
lpad(s, 10)
rpad(s, 10, 'é-')
lpad(s, 10, p)
lpad(j, 3, 0)
rpad(s, j, '*')
concat(s, j, d, m, ok)
concat()
concat(bin, bin)
concat(arr, array(1L))
s || NULL
concat_ws(p, s, j, NULL)
concat_ws('-', split(s, ','), 'z')
concat_ws('-', arr)
concat_ws('-')
concat_ws('|', f, g, ts)
replace(s, p, '<>')
translate(s, 'ana,', 'AN')
reverse(s)
reverse(i)
repeat(p, j)
space(j)
locate(p, s)
locate('a', s, j)
locate('', s, 50)
position('x', s, 3)
instr(s, 'x')
startswith(s, p)
endswith(s, ',')
contains(s, p)
split_part(s, ',', j)
split_part(s, p, -1)
split_part('aaa', 'aa', -1)
split_part(s, ',', 9)
substring_index(s, p, j)
substring_index('aaaa', 'aa', j)
find_in_set('c', s)
find_in_set(p, s)
elt(j, 'a', 'b', s)
ascii(s)
char(i)
chr(ti + 100)
mask(s)
mask(s, NULL, '*', 'd', '-')
levenshtein(s, p)
soundex(s)
soundex('Tymczak')
luhn_check(num)
url_encode(s || '*~')
url_decode('a+b%C3%A9' || p)
try_url_decode(p)
parse_url(decode(j, 3, 'https://u:p@example.org:8080/a/b%20c?x=1&xy=&y=2#top', -2, 'example.org/a?x', 1, 'mailto:a@example.org', 0, 'http://a b', -1, 'http://a_b/c', 2, 'file:///a', 'http://[::1]:1'), 'HOST')
parse_url(decode(j, 3, 'https://u:p@example.org:8080/a/b%20c?x=1&xy=&y=2#top', -2, 'example.org/a?x', 1, 'mailto:a@example.org', 0, 'http://a b', -1, 'http://a_b/c', 2, 'file:///a', 'http://[::1]:1'), 'PATH')
parse_url(decode(j, 3, 'https://u:p@example.org:8080/a/b%20c?x=1&xy=&y=2#top', -2, 'example.org/a?x', 1, 'mailto:a@example.org', 0, 'http://a b', -1, 'http://a_b/c', 2, 'file:///a', 'http://[::1]:1'), 'FILE')
parse_url(decode(j, 3, 'https://u:p@example.org:8080/a/b%20c?x=1&xy=&y=2#top', -2, 'example.org/a?x', 1, 'mailto:a@example.org', 0, 'http://a b', -1, 'http://a_b/c', 2, 'file:///a', 'http://[::1]:1'), 'PROTOCOL')
parse_url(decode(j, 3, 'https://u:p@example.org:8080/a/b%20c?x=1&xy=&y=2#top', -2, 'example.org/a?x', 1, 'mailto:a@example.org', 0, 'http://a b', -1, 'http://a_b/c', 2, 'file:///a', 'http://[::1]:1'), 'AUTHORITY')
parse_url(decode(j, 3, 'https://u:p@example.org:8080/a/b%20c?x=1&xy=&y=2#top', -2, 'example.org/a?x', 1, 'mailto:a@example.org', 0, 'http://a b', -1, 'http://a_b/c', 2, 'file:///a', 'http://[::1]:1'), 'USERINFO')
parse_url(decode(j, 3, 'https://u:p@example.org:8080/a/b%20c?x=1&xy=&y=2#top', -2, 'example.org/a?x', 1, 'mailto:a@example.org', 0, 'http://a b', -1, 'http://a_b/c', 2, 'file:///a', 'http://[::1]:1'), 'REF')
parse_url(decode(j, 3, 'https://u:p@example.org:8080/a/b%20c?x=1&xy=&y=2#top', -2, 'example.org/a?x', 1, 'mailto:a@example.org', 0, 'http://a b', -1, 'http://a_b/c', 2, 'file:///a', 'http://[::1]:1'), 'QUERY', 'y')
try_parse_url(s, 'PATH')
levenshtein(s, p, 6)
lpad(bin, 3) -- refused
left(bin, 1) -- refused
format_string('%s|%5s|%-4d|%05d|%,d|%%', s, p, j, j, b)
printf('%.2f %8.1f %+.0f %f', f, g, f, f)
format_string('%.1f', m) -- refused
format_string('%.1f', double(m))
format_string('%x %04X %.3s', i, ti, s)
format_string('%s %s', m, f)
format_string('%e', f) -- refused
s LIKE p
s LIKE '%'
s LIKE ''
s LIKE '_%_'
s LIKE 'line_one_'
s LIKE '%x\\_1%'
s LIKE '%x!_1%' ESCAPE '!'
s LIKE '%.%'
s LIKE 'a\\b'
s ILIKE '%MARY%'
s NOT ILIKE 'STRA_E%'
s LIKE ANY ('a%', '%22')
s NOT LIKE ALL ('a%', '%22')
s LIKE ALL ('%a%', p)
i LIKE '1%'
like(s, 'a%')
ilike(s, 'A%')

-- Regular expressions
s RLIKE p
s RLIKE 'one$'
s RLIKE 'one\\z'
s RLIKE '^one'
s RLIKE '(?m)^one$'
s RLIKE 'line.one'
s RLIKE '(?s)line.one'
s RLIKE '(?i)STRAßE É'
s RLIKE '(?iu)STRAßE É'
s RLIKE '(?i)[L-M]ARY'
s RLIKE '(.)\\1'
s RLIKE '^(?!a)(?=.*\\d)'
s RLIKE '\\Q,,\\E'
s RLIKE '(?x) a , b # note'
s RLIKE '^[\\w-.]*$'
s RLIKE '\d'
s RLIKE '['
s RLIKE 'a{'
s RLIKE '*a'
s RLIKE '(?P<n>a)'
regexp_like(i, '^\\d+$')
regexp_replace(s, '\\W', '.')
regexp_replace(s, '(?U)\\w', '.')
regexp_replace(s, '\\b', '|')
regexp_replace(s, '\\s+$', '')
regexp_replace(s, '$', '!')
regexp_replace(s, '(?m)^', '>')
regexp_replace(num, '[0-4]*', '-')
regexp_replace(s, '\\p{L}', 'L')
regexp_replace(s, '\\p{Alpha}|\\p{Punct}', '')
regexp_replace(s, '[^\\p{IsGreek}\\x20-\\x2F]', '')
regexp_replace(s, '[a-z&&[^aeiou]]', '')
regexp_replace(s, '[]a[,]]', '#')
regexp_replace(s, '[[:alpha:]]', '#')
regexp_replace(s, '\\R|\\h', '_')
regexp_replace(s, '[^\\u0000-\\u007F]', '?')
regexp_replace(s, '(?<x>a)(,)?', '$\u007Bx}$2$10\\$')
'${x}' -- refused
regexp_replace(s, 'a', '$1')
regexp_replace(s, 'a', '\\1')
regexp_replace(s, '(?<=a)\\w++', 'X')
regexp_replace(s, 'a|e', 'X', 5)
regexp_replace(s, p, '#')
regexp_replace(s, '^', '0')
regexp_replace(s, '^.|.{2,3}?', '<$0>')
regexp_extract(s, '(x)?(\\w+)', 1)
regexp_extract(s, '\\d+', 0)
regexp_extract(s, '\\d+')
regexp_extract(s, '(\\w+)$')
regexp_extract_all(s, '(\\w)\\w*')
regexp_substr(s, '\\d+')
regexp_count(s, 'a|,')
regexp_instr(s, '\\d|c')
regexp_instr(s, 'a(.)', 1)
split(s, ',')
split(s, '')
split(s, '', 3)
split(s, ',', j)
split(s, '\\s+')
split(s, '(?=[a-z])')
split(s, p)
split(num, '.')
split(p, '|')
split(s, ',')[1]

-- JSON
get_json_object(js, '$')
get_json_object(js, '$.a')
get_json_object(js, '$.a.b')
get_json_object(js, '$.a.c[1]')
get_json_object(js, '$.a.c[2]')
get_json_object(js, '$.a.c[*]')
get_json_object(js, '$[\'k y\']')
get_json_object(js, '$.k y')
get_json_object(js, '$.l[*].id')
get_json_object(js, '$.l[0]')
get_json_object(js, '$.l.id')
get_json_object(js, '$[0].a')
get_json_object(js, '$[*][*]')
get_json_object(js, '$[1][*]')
get_json_object(js, '$.*')
get_json_object(js, 'a')
get_json_object(js, '$.' || p)
get_json_object('{"a":-0,"b":[1E2,0.10,"\\u0001\\/"]}', '$')
get_json_object('{"a":01}', '$.a')
get_json_object('{"a":[1,]}', '$.a')
get_json_object(num, '$')

-- Hashes and encodings
md5(bin)
md5(s)
md5(i)
sha(s)
sha2(s, 224)
sha2(p, 0)
sha2(p, 384)
sha2(p, 100)
crc32(s)
hash(s)
hash(ti, i, b, ok)
hash(m, w, f, g)
hash(d, ts, nt, bin)
hash(arr, st)
hash(mp)
xxhash64(s, NULL)
xxhash64(ti, i, b, ok)
xxhash64(m, w, f, g)
xxhash64(d, ts, bin, arr, st)
hex(i)
hex(s)
hex(bin)
unhex(num)
to_binary(num)
try_to_binary(num, 'base64')
to_binary(s, 'UTF-8')
bin(j)
conv(num, 10, 16)
conv(num, 16, -10)
conv(b, 10, -2)
conv('zz', 36, 10)
conv('FFFFFFFFFFFFFFFFF', 16, 10)
base64(s)
base64(repeat(s, 5))
unbase64(base64(bin))
unbase64(num)
string(unbase64('SGk'))
encode(s, 'utf-8')
encode(s, 'ISO-8859-1')
encode(p, 'UTF-16')
decode(bin, 'UTF-8')
decode(bin, 'UTF-16LE')
decode(bin, 'US-ASCII')
encode(s, 'latin9')

-- Dates and times
to_date(day)
try_to_date(day)
to_date(nt)
to_date(i)
to_date(day, 'yyyy-MM-dd')
try_to_date(day, 'dd/MM/yyyy')
to_date(20240131, 'yyyyMMdd')
to_date(ts, 'dd')
to_date(d, 'dd')
to_timestamp(day)
to_timestamp(i)
to_timestamp(d)
try_to_timestamp(day)
to_timestamp(day, 'y-M-d[ H:mm:ss.SSS]')
to_timestamp(day, "yyyy-MM-dd'T'HH:mm:ssXXX")
to_timestamp_ntz(day, "yyyy-MM-dd'T'HH:mm:ssXXX")
to_timestamp_ntz(day)
to_timestamp_ltz(day)
try_to_timestamp(day, 'yyyy-MM-dd')
to_timestamp('5 JAN 24', 'd MMM yy')
to_timestamp('January 5, 1999', 'MMMM d, yyyy')
to_timestamp('Jan 5', 'MMMM d')
to_timestamp('January 5', 'MMM d')
to_timestamp('5/1/2024', 'dd/MM/yyyy')
to_timestamp('5/1/24', 'd/M/yyyy')
to_timestamp('5/1/2024', 'd/M/yy')
to_timestamp('202403', 'yyyyMM')
to_timestamp('31012024', 'ddMMyyyy')
to_timestamp('1312024', 'Mddyyyy')
to_timestamp('240131', 'yyMMdd')
to_timestamp('20240131235958', 'yyyyMMddHHmmss')
to_timestamp('20240131235958123', 'yyyyMMddHHmmssSSS')
to_timestamp('2024060', 'yyyyDDD')
to_timestamp('12:30 am', 'hh:mm a')
to_timestamp('12:30', 'hh:mm')
to_timestamp('13:30', 'hh:mm')
to_timestamp('13:30 PM', 'HH:mm a')
to_timestamp('01:30 PM', 'HH:mm a')
to_timestamp('24:00', 'HH:mm')
to_timestamp('24:10', 'kk:mm')
to_timestamp('01.5', 'ss.SSS')
to_timestamp('01.1234', 'ss.SSS')
to_timestamp('01.123456789', 'ss.SSSSSSSSS')
to_timestamp('01', 'ss.SSS')
to_timestamp('10 +0130', 'HH Z')
to_timestamp('10 Z', 'HH Z')
to_timestamp('10Z', 'HHX')
to_timestamp('10-03', 'HHX')
to_timestamp('10+0130', 'HHXXX')
to_timestamp('10 UTC', 'HH z')
to_timestamp('2024-07-01 PST', 'yyyy-MM-dd z')
to_timestamp('2024-01-01 EST', 'yyyy-MM-dd z')
to_timestamp('2024-07-01 CEST', 'yyyy-MM-dd z')
to_timestamp(concat(if(ok, '2024-01-01 ', '2024-07-01 '), 'EDT'), 'yyyy-MM-dd z')
to_timestamp(concat(if(ok, '2024-01-01 ', '2024-07-01 '), 'CST'), 'yyyy-MM-dd z')
to_timestamp(concat(if(ok, '2024-01-01 ', '2024-07-01 '), 'MST'), 'yyyy-MM-dd z')
to_timestamp(concat(if(ok, '2024-01-01 ', '2024-07-01 '), 'PDT'), 'yyyy-MM-dd z')
to_timestamp(concat(if(ok, '2024-01-01 ', '2024-07-01 '), 'CET'), 'yyyy-MM-dd z')
to_timestamp(concat(if(ok, '2024-01-01 ', '2024-07-01 '), 'EET'), 'yyyy-MM-dd z')
to_timestamp(concat(if(ok, '2024-01-01 ', '2024-07-01 '), 'EEST'), 'yyyy-MM-dd z')
to_timestamp(concat(if(ok, '2024-01-01 ', '2024-07-01 '), 'AEST'), 'yyyy-MM-dd z')
to_timestamp(concat(if(ok, '2024-01-01 ', '2024-07-01 '), 'AEDT'), 'yyyy-MM-dd z')
to_timestamp(concat(if(ok, '2024-01-01 ', '2024-07-01 '), 'JST'), 'yyyy-MM-dd z')
to_timestamp(concat(if(ok, '2024-01-01 ', '2024-07-01 '), 'GMT'), 'yyyy-MM-dd z')
to_timestamp('10 Asia/Tokyo', 'HH VV')
to_timestamp('10 GMT+2', 'HH O')
to_timestamp(' 2024', 'yyyy')
to_timestamp('2024t', "yyyy'T'")
to_timestamp('Mon 2024', 'EEE yyyy')
to_timestamp('2024', 'YYYY')
date_format(ts, 'y yy yyy M MM MMM MMMM L d dd D DDD E EEEE F Q QQQ QQQQ G')
date_format(ts, "H HH h hh k K m mm s ss a S SSSSSS SSSSSSSSS 'o''clock' ''")
date_format(ts, 'X XXX x xx xxx Z ZZZZ ZZZZZ O VV z zzzz[ yyyy]')
date_format(d, 'yyyy/MM/dd y')
date_format(nt, 'yyyy-MM-dd HH:mm')
date_format(day, 'dd.MM.yy')
date_format(d, 'YYYY-ww')
date_format(d, 'MMMMM')
date_format(d, if(ok, 'yyyy', 'MM'))
date_format(d, '%y')
to_char(ts, 'yyyy')
year(day)
year(ts)
quarter(nt)
day(d)
dayofweek(d)
weekday(ts)
weekofyear(d)
dayofyear(d)
dayname(d)
monthname(d)
hour(nt)
hour(d)
hour(day)
minute(ts)
second(ts)
year(i)
extract(SECOND FROM ts)
extract(dow FROM d)
extract(DAYOFWEEK_ISO FROM d)
extract(YEAROFWEEK FROM d)
extract(week FROM ts)
date_part('doy', d)
datepart('hr', ts)
extract(EPOCH FROM ts)
extract(MONTH FROM day)
date_add(d, j)
date_add(ts, 1)
date_add(day, '2')
date_add(d, b)
date_sub(d, ti)
dateadd(d, 1)
add_months(d, j)
add_months(ts, 12)
datediff(day, d)
date_diff(d, '2000-01-01')
months_between(ts, d)
months_between(d, nt, false)
months_between(d, DATE '2023-11-30')
last_day(d)
next_day(d, 'su')
next_day(d, 'Wednesday')
next_day(d, p)
trunc(d, 'week')
trunc(ts, 'QUARTER')
trunc(d, 'day')
date_trunc('week', ts)
date_trunc('yy', d)
date_trunc('HOUR', nt)
date_trunc('millisecond', ts)
date_trunc('DD', day)
date_trunc('x', ts)
make_date(2023, j, 29)
make_date('2024', '2', 29)
make_timestamp(2024, 1, 31, j, 59, m)
make_timestamp(2024, 3, 31, 2, 30, 60, 'Europe/Paris')
make_timestamp_ntz(2024, 2, 29, 0, 0, 1.5)
try_make_timestamp(2024, j, 1, 0, 0, 0)
from_utc_timestamp(ts, 'America/New_York')
to_utc_timestamp(ts, 'America/New_York')
to_utc_timestamp(nt, 'Europe/Berlin')
from_utc_timestamp(ts, '+05:30')
from_utc_timestamp(ts, 'GMT-3')
from_utc_timestamp(ts, 'CET')
from_utc_timestamp(ts, 'IST')
from_utc_timestamp(day, 'Australia/Sydney')
from_utc_timestamp(ts, 'Mars/Base')
from_utc_timestamp(ts, if(ok, 'Asia/Tokyo', p))
convert_timezone('Europe/Berlin', 'Asia/Tokyo', nt)
convert_timezone('America/Chicago', ts)
current_timezone()
unix_timestamp(ts)
unix_timestamp(d)
unix_timestamp(nt)
unix_timestamp(day)
to_unix_timestamp(day, 'dd/MM/yyyy')
from_unixtime(i)
from_unixtime(num, 'yyyy HH')
from_unixtime(i / 1000)
unix_date(d)
unix_seconds(ts)
unix_millis(ts)
unix_micros(ts)
date_from_unix_date(ti)
timestamp_seconds(m)
timestamp_seconds(w)
timestamp_seconds(g)
timestamp_seconds(b)
timestamp_millis(i)
timestamp_micros(i)

-- Intervals
d + 1
j + d
d - ti
d + b
d + NULL
ts + 1
d + INTERVAL 1 DAY
d - INTERVAL '2' WEEKS
d + INTERVAL 24 HOURS
d + INTERVAL 1 MONTH
d - INTERVAL '1-2' YEAR TO MONTH
INTERVAL 1 YEAR + ts
ts + INTERVAL '1 day 2 hours'
ts + INTERVAL 1 DAY -30 MINUTES
ts - INTERVAL '-1 02:03:04.5' DAY TO SECOND
ts + INTERVAL '10:30' HOUR TO MINUTE
nt + INTERVAL 1.5 SECONDS
ts + INTERVAL 5 MILLISECONDS
ts + INTERVAL 1 MONTH 1 DAY
ts + INTERVAL '1 month 1 day'
day + INTERVAL 1 HOUR
day + INTERVAL 1 MONTH
d + j * INTERVAL 1 DAY
ts + INTERVAL 1 HOUR * m
ts - INTERVAL 1 HOUR / j
d + INTERVAL 1 MONTH * j
ts + INTERVAL 1 MINUTE * g
ts + -INTERVAL 1 HOUR
ts + make_dt_interval(j, 1, 2, 3.5)
d + make_ym_interval(1, j)
d + make_interval(0, j) -- refused
d - d -- refused
CAST(d - DATE '2024-01-01' AS INT)
CAST(d - '2024-01-01' AS INT)
CAST(ts - nt AS BIGINT)
CAST(ts - d AS DECIMAL(20,3))
ts - d > INTERVAL 30 DAYS
abs(ts - nt) <= INTERVAL 1000 HOURS
d - DATE '2024-01-01' > 5
(ts - nt) / INTERVAL 1 HOUR
(ts - nt) DIV INTERVAL 1 HOUR
extract(DAY FROM ts - nt)
extract(HOUR FROM ts - nt)
extract(SECOND FROM ts - nt)
timestampadd(MONTH, j, ts)
timestampadd(QUARTER, 1, d)
dateadd(hour, j, nt)
date_add(DAY, 1, day)
timestampdiff(HOUR, ts, nt)
timestampdiff(MONTH, ts, d)
timestampdiff(MONTH, TIMESTAMP '2024-01-10 03:00:00', ts)
timestampdiff(YEAR, d, ts)
timediff(MINUTE, ts, nt)
datediff(week, d, ts)
timestampdiff(SECOND, day, ts)

-- Arrays, maps and structs
arr[0]
arr[j]
arr[NULL]
element_at(arr, j)
try_element_at(arr, j)
try_element_at(mp, p)
get(arr, j)
mp['a']
mp[p]
mp.b
element_at(mp, 'b')
st.id
st.NAME
st['id']
st.nope
s[0]
array(st, st).name
array(st)[0].id
array(j, m, NULL)
array(j, num)
array(arr, array(j))
map(p, j, 'a', 1.5)
map('a', 'x', 'b', 'y')[p]
map(1, 'one', 3, 'three')[j]
named_struct('a', j, 'b', s)
struct(j, j + 1, s AS text)
size(arr)
cardinality(mp)
array_size(arr)
array_contains(arr, j)
array_contains(arr, 1.0)
array_contains(arr, '1')
array_position(arr, 1)
array_remove(arr, 1)
array_compact(arr)
array_distinct(arr)
array_union(arr, array(1, 9))
array_intersect(arr, array(1, 3, NULL))
array_except(arr, array(3))
arrays_overlap(arr, array(3, 0))
array_append(arr, j)
array_prepend(arr, j)
array_join(split(s, ','), p)
array_join(arr, '-', '?')
array_min(arr)
array_max(arr)
array_max(array(f, g))
sort_array(arr)
sort_array(arr, false)
array_sort(arr)
reverse(arr)
slice(arr, j, 2)
flatten(array(arr, array(j)))
map_keys(mp)
map_values(mp)
map_contains_key(mp, 'a')
transform(arr, x -> x + 1) -- refused

-- Conditions that are stored as a Delta CHECK, and the forms in which they are stored
f < 0
f <> 0
f <= 0
f > -2.5
g >= 0
m * 2 - j > m + 0.5
m * m <= 152.5225
b > m
b >= -9223372036854775807
length(trim(s)) > 7
coalesce(j, 0) >= 0
coalesce(m, 1) > 0
CASE WHEN ok THEN m > 0 WHEN j < 0 THEN s = '' ELSE d < '2000-01-01' END
ts = ts
((`f` >= 0E0) OR (abs(`f`) = 0E0))
(`f` > (-2.5E0))
(`m` <= CAST('0.10' AS DECIMAL(10,2)))
(character_length(btrim(`s`, ' ')) IS NOT DISTINCT FROM 0)
