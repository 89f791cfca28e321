SELECT month, SUM(cents) FROM orders JOIN parcels ON order_id = id GROUP BY month ORDER BY month;
