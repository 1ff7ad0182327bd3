-- Loads, indexes, joins, sorts and rewrites an in-memory database of about 30 MB times @size.
CREATE TABLE customer(id INTEGER PRIMARY KEY, name TEXT, city TEXT);
CREATE TABLE purchase(id INTEGER PRIMARY KEY, customer INTEGER, item TEXT, cents INTEGER, note TEXT);
INSERT INTO customer SELECT value, printf('customer %d', value), printf('city %d', value % 500)
  FROM generate_series(1, 20000);
INSERT INTO purchase SELECT value, value * 7919 % 20000 + 1, printf('item %d', value * 31 % 3000),
  value * 104729 % 10000, printf('%.*c', value % 100, 'x') FROM generate_series(1, 200000 * coalesce(@size, 1));
CREATE INDEX purchase_by_customer ON purchase(customer, item);
SELECT count(*) FROM (SELECT city, group_concat(item), sum(cents)
  FROM purchase JOIN customer ON customer.id = purchase.customer GROUP BY city ORDER BY 3);
SELECT sum(length(json_object('item', upper(item), 'note', replace(note, 'x', 'yz')))) FROM purchase;
UPDATE purchase SET note = note || item WHERE id % 3 = 0;
DELETE FROM purchase WHERE cents < 3000;
SELECT count(DISTINCT item || note) FROM purchase;
