//go:build corpus

package corpus

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"time"
)

// A run is one program under one load.
type run struct {
	name    string
	program program
	observe bool // in observe mode, not tolerate
	work    []job
	leak    []job // none in a healthy run
	// trueSite matches the leaking stack: function names or else modules, innermost first, joined
	// by " < ". Each comes from the program's source and from Valgrind, heaptrack or gdb, never from oakum.
	trueSite string
	// risesFor is set where a healthy program is known to grow without a pause for minutes.
	risesFor time.Duration
	limits   *limits // set where a steady leak is run until it reaches them, to check the forecast
}

func (r run) rightVerdicts() []string {
	switch {
	case r.leak != nil:
		return isLeaking
	case strings.HasSuffix(r.name, "-sawtooth"):
		return isSawtooth
	}
	return isSteady
}

type limits struct{ memoryTarget, spillCap int64 }

// Every leak is mixed with its program's normal work, which includes a cache that warms.
var (
	pythonWork = []job{get(15, "page", 3000).inBurstsOf(5)}
	nodeWork   = []job{get(15, "page", 3000).inBurstsOf(5)}
	javaWork   = []job{get(5, "page", 3000), get(3, "frame", 3000)}
	redisWork  = []job{expiringValues, commands(5, withKey("GET page:%d", 100_000))}

	libraryWork = []job{
		lines(60, withKey("find_product %d", 6000)).inBurstsOf(30),
		lines(10, withKey("import_order %d0", 1000)).inBurstsOf(5),
		lines(10, withKey("price_basket %d", 1000)).inBurstsOf(5),
		lines(2, withKey("call_bank %d", 1000)),
	}
	postgresWork = []job{
		lines(5, withKey("UPDATE orders SET total = total + 1 WHERE id = %d;", 20_000)),
		lines(5, withKey("SELECT * FROM orders WHERE id = %d;", 20_000)),
		lines(0.05, withKey("SELECT count(DISTINCT note || %d) FROM orders;", 10)),
	}

	expiringValues = commands(50, func(_ int, random *rand.Rand) string {
		return fmt.Sprintf("SET page:%d %s EX 40", random.IntN(100_000), letters(random, 500+random.IntN(7000)))
	}).inBurstsOf(10)

	hugeIntegers = "[1" + strings.Repeat(","+strings.Repeat("7", 4000), 25) + "]"
	anEvent      = `{"kind": "view", "path": [1, 2, 3], "agent": "` + strings.Repeat("x", 12_000) + `"}`
	smallJava    = java("-XX:+UseSerialGC", "-Xmn8m")
)

var leaking = []run{
	{
		name: "ujson-integers", program: python(), work: pythonWork, leak: []job{post(5, "parse", hugeIntegers)},
		trueSite: `^(\w+Malloc < )*ujson\S+ < .*JSON_DecodeObject.* < parse <`, limits: &limits{128 * mib, 48 * mib},
	},
	{
		name: "ujson-failed-dump", program: python(), observe: true, work: pythonWork, leak: []job{get(5, "export", 3000)},
		trueSite: `PyUnicode_New < .*objToJSON < objToJSONFile.* < export <`,
	},
	{
		name: "python-list", program: python(), work: pythonWork, leak: []job{get(4, "audit", 1)},
		trueSite: `^audit\.<locals>\.<genexpr>`,
	},
	{
		name: "node-buffers", program: node, work: nodeWork, leak: []job{get(10, "upload", 1)},
		trueSite: `\bupload\b`, limits: &limits{256 * mib, 96 * mib},
	},
	{
		name: "java-deflater", program: smallJava, work: javaWork, leak: []job{get(5, "archive", 3000)},
		trueSite: `deflateInit2_ < Java_java_util_zip_Deflater_init`, limits: &limits{160 * mib, 96 * mib},
	},
	{
		name: "java-inflater", program: smallJava, observe: true, work: javaWork, leak: []job{get(1, "unpack", 3000)},
		trueSite: `inflate\w* < .*Java_java_util_zip_Inflater_`,
	},
	{
		name: "libxml2-document", program: libraries, work: libraryWork,
		leak:     []job{lines(50, withKey("import_order %d1", 1000)).inBurstsOf(5)},
		trueSite: `xmlReadMemory < import_order`, limits: &limits{128 * mib, 48 * mib},
	},
	{
		name: "sqlite-statement", program: libraries, work: libraryWork, leak: []job{lines(10, withKey("check_stock %d", 6000))},
		trueSite: `sqlite3_prepare_v2 < check_stock`,
	},
	{
		name: "cjson-tree", program: libraries, work: libraryWork, leak: []job{lines(10, withKey("log_basket %d", 1000))},
		trueSite: `cJSON_\w+ < log_basket`,
	},
	{
		name: "openssl-connection", program: libraries, observe: true, work: libraryWork,
		leak:     []job{lines(3, withKey("probe_bank %d", 1000)).inBurstsOf(45)},
		trueSite: `SSL_new < probe_bank`,
	},
	{
		name: "redis-sessions", program: redis(), work: redisWork,
		leak: []job{commands(100, func(n int, random *rand.Rand) string {
			return fmt.Sprintf("HSET session:%d state %s", n, letters(random, 5000))
		}).inBurstsOf(10)},
		trueSite: `hashTypeSet < hsetCommand`, limits: &limits{128 * mib, 48 * mib},
	},
	{
		name: "redis-stream", program: redis(), observe: true, work: redisWork,
		leak:     []job{commands(10, func(_ int, random *rand.Rand) string { return "XADD events * text " + letters(random, 400) })},
		trueSite: `streamAppendItem < xaddCommand`,
	},
	{
		name: "postgres-prepared", program: postgres, work: postgresWork,
		leak: []job{lines(4, func(n int, _ *rand.Rand) string {
			return fmt.Sprintf("PREPARE order_%d AS SELECT * FROM orders WHERE id = %[1]d;", n)
		})},
		trueSite: `(Create|Complete)CachedPlan < PrepareQuery`,
	},
}

var healthy = []run{
	{
		// Once the cache is full of 240-byte values, ones of 492 bytes push them out.
		name: "redis-evicting", program: redis("--maxmemory", "24mb", "--maxmemory-policy", "allkeys-lru"),
		work: []job{commands(10, func(n int, random *rand.Rand) string {
			count, length := 150, 240
			if n >= 600 {
				count, length = 30, 492
			}
			words := []string{"MSET"}
			for i := range count {
				words = append(words, fmt.Sprint("item:", n, ":", i), letters(random, length))
			}
			return strings.Join(words, " ")
		})},
	},
	{name: "redis-expiring-with-snapshots", program: redis("--save", "45 1", "--rdbcompression", "no"), work: redisWork},
	{
		name: "redis-queue-sawtooth", program: redis(), observe: true,
		work: []job{commands(10, func(n int, random *rand.Rand) string {
			if n%600 == 599 {
				return "DEL jobs"
			}
			return "RPUSH jobs " + letters(random, 20_000)
		})},
	},
	{name: "nginx-files", program: nginx, work: []job{get(30, "files", nginxFiles).inBurstsOf(10)}},
	{name: "nginx-tls-proxy", program: nginx, observe: true, work: []job{getSecurely(1, "files", nginxFiles)}},
	{name: "postgres-orders", program: postgres, work: postgresWork},
	{
		name: "postgres-staging-sawtooth", program: postgres,
		work: []job{lines(2, func(n int, _ *rand.Rand) string {
			if n%120 == 0 {
				return "COMMIT; BEGIN; CREATE TEMPORARY TABLE staging (id int UNIQUE, note text) ON COMMIT DROP;"
			}
			// Each open cursor holds its sorted rows until the commit.
			return fmt.Sprintf(`INSERT INTO staging SELECT %d * 20000 + id, repeat(note, 20) FROM orders_7;
				DECLARE report_%[1]d CURSOR FOR SELECT repeat(note, 20) FROM orders_9 ORDER BY 1; FETCH report_%[1]d;`, n)
		})},
	},
	{name: "python-cache", program: python("PYTHONMALLOC=malloc"), work: pythonWork},
	{name: "python-batch-sawtooth", program: python(), work: []job{post(10, "event", anEvent)}},
	{name: "node-cache-sawtooth", program: node, work: []job{get(5, "catalogue", 1000)}},
	{name: "node-cache-rarely-collected", program: node, work: nodeWork, risesFor: 6 * time.Minute},
	{name: "node-garbage-sawtooth", program: node, observe: true, work: []job{get(10, "digest", 3000)}},
	{name: "java-cache", program: java("-XX:+UseG1GC"), work: []job{get(5, "page", 3000), get(15, "image", 2000).inBurstsOf(5)}},
	{name: "java-garbage-sawtooth", program: java("-XX:+UseParallelGC"), work: []job{get(12, "frame", 3000).inBurstsOf(4)}},
	{name: "libraries", program: libraries, work: libraryWork},
	{
		// All the pages that are asked for fit, so the cache fills ever more slowly and never evicts.
		name: "sqlite-cache-never-full", program: libraries,
		work: []job{lines(40, withKey("find_product %d", 1900)).inBurstsOf(4)},
	},
}
