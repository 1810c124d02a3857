CREATE TABLE orders (id TEXT PRIMARY KEY, item TEXT, region TEXT, days_late INTEGER);
CREATE TABLE payments (order_id TEXT, amount INTEGER);
CREATE TABLE refunds (order_id TEXT, amount INTEGER);

INSERT INTO orders VALUES
  ('A-11', 'Linen apron', 'Seoul', 0),
  ('A-12', '모카 포트', 'Seoul', 9),
  ('A-14', 'Tea towels', 'Seoul', 3),
  ('A-17', 'Cast-iron pan', 'Seoul', 12),
  ('B-21', '찻잔 세트', 'Busan', 6),
  ('B-23', 'Bread knife', 'Busan', 15);

INSERT INTO payments VALUES
  ('A-11', 24000), ('A-12', 32000), ('A-14', 9000), ('A-17', 89000), ('B-21', 41000), ('B-23', 27000);
