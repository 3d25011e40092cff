CREATE TABLE migrated (id INT PRIMARY KEY);
--> statement-breakpoint
INSERT INTO migrated SELECT 1 + SLEEP(0.3);
