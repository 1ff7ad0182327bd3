-- A backend caches the catalogue entries of each partition that it has used.
CREATE TABLE orders (id int PRIMARY KEY, total int, note text) PARTITION BY HASH (id);
SELECT format('CREATE TABLE orders_%s PARTITION OF orders FOR VALUES WITH (MODULUS 128, REMAINDER %1$s)', n)
  FROM generate_series(0, 127) n \gexec
INSERT INTO orders SELECT id, id % 97, md5(id::text) FROM generate_series(0, 19999) id;
ANALYZE orders;
