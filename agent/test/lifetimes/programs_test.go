package lifetimes

import (
	"fmt"
	"io"
	"math/rand/v2"
	"strconv"
	"strings"
)

// A program is run in an empty directory. mk/lifetime.mk chooses its two versions.
type program struct {
	name, executable string
	arguments        func(sources string, seed uint64) []string
	// requests writes what one tick asks of the program to its standard input. It may be nil.
	requests func(out io.Writer, tick int, random *rand.Rand)
}

var programs = []program{
	{name: "python", executable: "python", arguments: script("paced_shop.py")},
	{name: "nodejs", executable: "node", arguments: script("paced_shop.js")},
	{name: "sqlite", executable: "sqlite3", arguments: func(string, uint64) []string { return []string{"shop.db"} }, requests: sqliteRequests},
}

func script(name string) func(string, uint64) []string {
	return func(sources string, seed uint64) []string {
		return []string{sources + "/" + name, strconv.FormatUint(seed, 10)}
	}
}

func text(random *rand.Rand, mostBytes int) string {
	return strings.Repeat(fmt.Sprintf("%08x", random.Uint32()), 1+random.IntN(mostBytes/8))
}

// sqliteRequests keeps a catalogue in the page cache, and queries it inside short transactions, beside
// a scratch database that is replaced every 20 seconds.
func sqliteRequests(out io.Writer, tick int, random *rand.Rand) {
	if tick == 0 {
		fmt.Fprintln(out, `PRAGMA cache_size = -64000; PRAGMA synchronous = OFF; PRAGMA temp_store = MEMORY; PRAGMA journal_mode = MEMORY;
CREATE TABLE product(id INTEGER PRIMARY KEY, kind INT, name TEXT); CREATE INDEX by_kind ON product(kind);
INSERT INTO product SELECT value, value % 200, hex(randomblob(200)) FROM generate_series(1, 20000);
CREATE VIRTUAL TABLE review USING fts5(body); ATTACH ':memory:' AS scratch;`)
	}
	if tick%400 == 0 {
		fmt.Fprintln(out, "DETACH scratch; ATTACH ':memory:' AS scratch; CREATE TABLE scratch.cart(product INT, note TEXT UNIQUE);")
	}
	if tick%10 == 0 {
		fmt.Fprintln(out, "BEGIN;")
	}
	kind := random.IntN(200)
	fmt.Fprintf(out, "INSERT OR IGNORE INTO cart VALUES (%d, '%s');\n", random.IntN(20000), text(random, 6000))
	fmt.Fprintf(out, "INSERT INTO review VALUES ('word%d %s %s');\n", kind, text(random, 80), text(random, 80))
	fmt.Fprintf(out, "SELECT highlight(review, 0, '[', ']') FROM review WHERE review MATCH 'word%d' ORDER BY rank LIMIT 3;\n", kind)
	fmt.Fprintf(out, "SELECT length(group_concat(name)) FROM (SELECT DISTINCT name FROM product WHERE kind = %d ORDER BY name);\n", kind)
	fmt.Fprintf(out, "SELECT length(json_group_array(json_object('id', id, 'name', lower(name)))) FROM product WHERE kind = %d;\n", kind)
	fmt.Fprintln(out, "SELECT kind, rank() OVER (ORDER BY count(*)) FROM cart JOIN product ON id = product GROUP BY kind LIMIT 3;")
	if tick%10 == 9 {
		fmt.Fprintln(out, "COMMIT;")
	}
}
