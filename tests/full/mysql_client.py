"""Uses the parts of MySQL's protocol that the command-line client does not."""

import struct

import pymysql
from pymysql.constants import CLIENT, COMMAND

db = pymysql.connect(
    host="127.0.0.1", port=3344, database="app", local_infile=True, client_flag=CLIENT.MULTI_STATEMENTS
)


def outcome(action):
    try:
        action()
    except pymysql.MySQLError as error:
        return error.args[0]
    return "ok"


def query(sql):
    cursor = db.cursor()
    cursor.execute(sql)
    while cursor.nextset():
        pass


def prepared(sql):
    db._execute_command(COMMAND.COM_STMT_PREPARE, sql)
    statement_id = db._read_packet().get_all_data()[1:5]
    db._execute_command(COMMAND.COM_STMT_EXECUTE, statement_id + struct.pack("<BI", 0, 1))
    db._read_packet()


def pipeline(*statements):
    db._write_bytes(b"".join(struct.pack("<IB", len(sql) + 1, COMMAND.COM_QUERY) + sql for sql in statements))
    for _ in statements:
        db._next_seq_id = 1
        yield outcome(db._read_packet)


print("prepared drop:", outcome(lambda: prepared("drop table t")))
prepared("create table mine (a int)")
print("prepared create, then drop:", outcome(lambda: prepared("drop table mine")))
print("second of two:", outcome(lambda: query("select 1; delete from t")))
print("pipeline:", *pipeline(b"do 1", b"truncate t", b"do 2"))
outcome(lambda: query("create table t (a int)"))
print("failed create, then drop:", outcome(lambda: query("drop table t")))
padding = "x" * (17 << 20)
print("two packets:", outcome(lambda: query(f"do '{padding}'")))
print("two packets that drop:", outcome(lambda: query(f"do '{padding}'; drop table t")))
print("over the limit:", outcome(lambda: query(f"do '{padding * 2}'")))
# More than 256 packets, so that their numbers wrap round.
with open("rows.txt", "w") as rows:
    rows.write(("\x03drop table t" + " " * 200 + "\n") * 25_000)
query("create table loaded (a text)")
print("long file:", outcome(lambda: query("load data local infile 'rows.txt' into table loaded")))
print("rows:", db.cursor().execute("select a from t"))
