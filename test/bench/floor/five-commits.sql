INSERT INTO floor (note) VALUES ('submit');
INSERT INTO floor (note) VALUES ('first');
INSERT INTO floor (note) VALUES ('second');
INSERT INTO floor (note) VALUES ('third');
INSERT INTO floor (note) VALUES ('finish');
