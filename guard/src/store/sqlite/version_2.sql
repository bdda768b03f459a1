-- Lists tasks by owner and last update, and counts what each party stores. A task's `number` is its
-- position in the listing.
--
-- Triggers keep the tables in step, because they also run for the sqlite3 shell, where foreign keys
-- are off, and for a 0.1.0 guard that still has the file open. That guard's statements must stay
-- valid: they name `conversations_by_owner`, and `owner` and `actor` with no table.

DELETE FROM tasks WHERE conversation NOT IN (SELECT number FROM conversations);

ALTER TABLE conversations ADD COLUMN task_count INTEGER NOT NULL DEFAULT 0;
UPDATE conversations
SET task_count = (SELECT count(*) FROM tasks WHERE conversation = conversations.number);
DROP INDEX conversations_by_owner;
CREATE INDEX conversations_by_owner ON conversations (owner, expires_at);

-- One row for each owner and actor who have tasks, with '' for no actor. No number is used twice,
-- so no deletion can pass a task to another holder.
CREATE TABLE holders (
    number     INTEGER PRIMARY KEY AUTOINCREMENT,
    owner      TEXT NOT NULL,
    actor      TEXT NOT NULL,
    task_count INTEGER NOT NULL,
    UNIQUE (owner, actor)
) STRICT;
INSERT INTO holders (owner, actor, task_count)
SELECT owner, coalesce(actor, ''), sum(task_count) FROM conversations WHERE task_count > 0
GROUP BY 1, 2;

CREATE VIEW conversation_holders AS
SELECT conversations.number AS conversation, holders.number AS holder
FROM conversations CROSS JOIN holders
ON holders.owner = conversations.owner AND holders.actor = coalesce(conversations.actor, '');

-- A task names its holder by number. With the names themselves, an index page would hold few
-- tasks, and would have to be split far more often.
ALTER TABLE tasks ADD COLUMN holder INTEGER;
ALTER TABLE tasks ADD COLUMN status INTEGER;
UPDATE tasks
SET holder = (SELECT holder FROM conversation_holders WHERE conversation = tasks.conversation);
CREATE INDEX tasks_by_holder ON tasks (holder);

CREATE TABLE notes (name TEXT PRIMARY KEY, text TEXT NOT NULL) STRICT;

-- Written only to learn whether the disk has room.
CREATE TABLE probe (number INTEGER PRIMARY KEY, filler BLOB) STRICT;

CREATE TRIGGER conversation_deleted AFTER DELETE ON conversations BEGIN
    DELETE FROM tasks WHERE conversation = old.number;
END;

-- SQLite uses a deleted row's number again, and a deletion can skip the trigger above.
CREATE TRIGGER conversation_added AFTER INSERT ON conversations BEGIN
    DELETE FROM tasks WHERE conversation = new.number;
END;

CREATE TRIGGER task_added AFTER INSERT ON tasks BEGIN
    UPDATE conversations SET task_count = task_count + 1 WHERE number = new.conversation;
    UPDATE holders SET task_count = task_count + 1 WHERE number = new.holder;
END;

-- For a holder's first task, and for each task that 0.1.0 writes.
CREATE TRIGGER task_added_without_holder AFTER INSERT ON tasks WHEN new.holder IS NULL BEGIN
    INSERT INTO holders (owner, actor, task_count)
    SELECT owner, coalesce(actor, ''), 1 FROM conversations WHERE number = new.conversation
    ON CONFLICT DO UPDATE SET task_count = task_count + 1;
    UPDATE tasks
    SET holder = (SELECT holder FROM conversation_holders WHERE conversation = new.conversation)
    WHERE number = new.number;
END;

CREATE TRIGGER task_deleted AFTER DELETE ON tasks BEGIN
    UPDATE conversations SET task_count = task_count - 1
    WHERE number = old.conversation AND task_count > 0;
    DELETE FROM holders WHERE number = old.holder AND task_count = 1;
    UPDATE holders SET task_count = task_count - 1 WHERE number = old.holder;
END;

-- Who is charged for a row, and how much. Nobody is, for the rows that 0.1.0 writes.
ALTER TABLE conversations ADD COLUMN payer INTEGER;
ALTER TABLE conversations ADD COLUMN bytes INTEGER;
ALTER TABLE tasks ADD COLUMN payer INTEGER;
ALTER TABLE tasks ADD COLUMN bytes INTEGER;
CREATE TABLE payers (payer INTEGER PRIMARY KEY, bytes INTEGER NOT NULL) STRICT;

CREATE TRIGGER conversation_charged AFTER INSERT ON conversations WHEN new.payer IS NOT NULL BEGIN
    INSERT INTO payers VALUES (new.payer, new.bytes)
    ON CONFLICT DO UPDATE SET bytes = bytes + new.bytes;
END;

CREATE TRIGGER conversation_refunded AFTER DELETE ON conversations BEGIN
    DELETE FROM payers WHERE payer = old.payer AND bytes <= old.bytes;
    UPDATE payers SET bytes = bytes - old.bytes WHERE payer = old.payer;
END;

CREATE TRIGGER task_charged AFTER INSERT ON tasks WHEN new.payer IS NOT NULL BEGIN
    INSERT INTO payers VALUES (new.payer, new.bytes)
    ON CONFLICT DO UPDATE SET bytes = bytes + new.bytes;
END;

CREATE TRIGGER task_refunded AFTER DELETE ON tasks BEGIN
    DELETE FROM payers WHERE payer = old.payer AND bytes <= old.bytes;
    UPDATE payers SET bytes = bytes - old.bytes WHERE payer = old.payer;
END;
