// A service for the corpus, on libxml2, SQLite, cJSON and OpenSSL. It reads requests such as
// "find_product 17" from standard input. Each leak has a twin that makes the same call and frees.
#include <cjson/cJSON.h>
#include <err.h>
#include <libxml/parser.h>
#include <openssl/ssl.h>
#include <sqlite3.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static sqlite3* database;
static SSL_CTX* tls;

static void require(int holds, const char* what) {
  if (!holds) errx(1, "%s failed", what);
}

// Leaks the document of an order that it refuses, which is one with an odd key.
static void import_order(int key) {
  char text[2048];
  int length = snprintf(text, sizeof text, "<order id='%d'>", key);
  for (int item = 0; item < 20; ++item) {
    length += snprintf(text + length, sizeof text - length, "<item sku='%d'>product %d</item>",
                       key + item, item);
  }
  length += snprintf(text + length, sizeof text - length, "</order>");
  xmlDoc* order = xmlReadMemory(text, length, NULL, NULL, XML_PARSE_NONET);
  require(order != NULL, "xmlReadMemory");
  if (key % 2 == 1) return;
  xmlFreeDoc(order);
}

static const char product_query[] = "SELECT length(hex(photo)) FROM products WHERE id = ?";

static void run_query(sqlite3_stmt* query, int key) {
  sqlite3_bind_int(query, 1, key + 1);
  require(sqlite3_step(query) == SQLITE_ROW, product_query);
  sqlite3_reset(query);
}

static void find_product(int key) {
  sqlite3_stmt* query = NULL;
  sqlite3_prepare_v2(database, product_query, -1, &query, NULL);
  run_query(query, key);
  sqlite3_finalize(query);
}

// Leaks the statement.
static void check_stock(int key) {
  sqlite3_stmt* query = NULL;
  sqlite3_prepare_v2(database, product_query, -1, &query, NULL);
  run_query(query, key);
}

static const char basket[] =
    "{\"user\":\"guest\",\"items\":[{\"sku\":1,\"count\":2},{\"sku\":7,\"count\":1}],\"paid\":"
    "true}";

static void price_basket(int key) {
  cJSON* tree = cJSON_Parse(basket);
  require(cJSON_AddNumberToObject(tree, "id", key) != NULL, "cJSON");
  cJSON_Delete(tree);
}

// Leaks the tree.
static void log_basket(int key) {
  cJSON* tree = cJSON_Parse(basket);
  require(cJSON_AddNumberToObject(tree, "id", key) != NULL, "cJSON");
}

static void call_bank(int key) {
  SSL* connection = SSL_new(tls);
  require(connection != NULL && SSL_set_max_send_fragment(connection, 512 + key), "SSL_new");
  SSL_free(connection);
}

// Leaks the connection.
static void probe_bank(int key) {
  SSL* connection = SSL_new(tls);
  require(connection != NULL && SSL_set_max_send_fragment(connection, 512 + key), "SSL_new");
}

static const struct {
  const char* name;
  void (*serve)(int key);
} routes[] = {
    {"import_order", import_order}, {"find_product", find_product}, {"check_stock", check_stock},
    {"price_basket", price_basket}, {"log_basket", log_basket},     {"call_bank", call_bank},
    {"probe_bank", probe_bank},
};

// Each product fills one page. The cache starts empty, and has room for 2,000.
static const char schema[] =
    "PRAGMA synchronous = OFF; PRAGMA cache_size = 20;"
    "CREATE TABLE products (id INTEGER PRIMARY KEY, photo BLOB);"
    "WITH RECURSIVE ids(id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM ids WHERE id < 6000)"
    "  INSERT INTO products SELECT id, randomblob(2100) FROM ids;"
    "PRAGMA cache_size = 2000";

int main(void) {
  require(sqlite3_open("shop.db", &database) == SQLITE_OK, "sqlite3_open");
  require(sqlite3_exec(database, schema, NULL, NULL, NULL) == SQLITE_OK, schema);
  tls = SSL_CTX_new(TLS_client_method());
  require(tls != NULL, "SSL_CTX_new");

  char line[64];
  while (fgets(line, sizeof line, stdin) != NULL) {
    char* key = line;
    const char* name = strsep(&key, " ");
    size_t route = 0;
    while (strcmp(routes[route].name, name) != 0) {
      require(++route < sizeof routes / sizeof *routes, name);
    }
    routes[route].serve(key != NULL ? (int)strtol(key, NULL, 10) : 0);
  }
  return 0;
}
